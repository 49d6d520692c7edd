#include "dat/datinfo/loopback.hpp"

#include <array>
#include <cstdint>
#include <numeric>

#include "dat/datinfo/session.hpp"

namespace datinfo {

namespace {

using dapple::Completion;

constexpr std::chrono::seconds timeout{20};
constexpr DAT_COUNT evd_length = 8;

/// Small enough for the lowest usual limit on locked memory.
using Block = std::array<std::uint32_t, 1024>;

struct Memory {
  Block original;
  Block received;
  Block read_back;
};

struct Side {
  Side(const dapple::Ia& ia, const dapple::Pz& pz)
      : transfers(ia, evd_length, DAT_EVD_DTO_FLAG),
        connection(ia, evd_length, DAT_EVD_CONNECTION_FLAG),
        endpoint(pz, transfers, transfers, connection) {}

  dapple::Evd transfers;
  dapple::Evd connection;
  dapple::Endpoint endpoint;
};

void connect(const dapple::Ia& ia, const Side& client, const Side& server) {
  const dapple::Evd requests(ia, evd_length, DAT_EVD_CR_FLAG);
  const dapple::Psp listener(ia, requests);
  client.endpoint.connect(ia.address(), listener.qualifier(), timeout / 2);
  // Without a request the client's connect has timed out by now, and its event names the cause.
  if (const auto request = requests.wait(timeout)) {
    request->expect<dapple::ConnectionRequest>().accept(server.endpoint);
  }
  client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, timeout);
  server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, timeout);
}

}  // namespace

void transfer_through_loopback(const dat::Entry& entry) {
  Memory memory{};
  std::iota(memory.original.begin(), memory.original.end(), 0x01020304);
  const Session session(entry);
  const dapple::Pz pz(session.ia());
  const dapple::Lmr lmr(pz, memory, DAT_MEM_PRIV_ALL_FLAG);
  const Side client(session.ia(), pz);
  const Side server(session.ia(), pz);

  server.endpoint.post_recv(lmr.segment(memory.received));
  connect(session.ia(), client, server);
  client.endpoint.post_send(lmr.segment(memory.original));
  client.transfers.expect<Completion>(timeout);
  server.transfers.expect<Completion>(timeout);
  client.endpoint.post_rdma_read(lmr.segment(memory.read_back), lmr.remote(memory.received));
  client.transfers.expect<Completion>(timeout);
  if (memory.read_back != memory.original) throw std::runtime_error("the data came back changed");
}

}  // namespace datinfo
