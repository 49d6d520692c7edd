#include "dat/datinfo/loopback.hpp"

#include <array>
#include <cstdint>
#include <numeric>

#include "dat/base/diagnostics.hpp"
#include "dat/base/names.hpp"
#include "dat/datinfo/session.hpp"

namespace datinfo {

namespace {

constexpr DAT_TIMEOUT timeout = 20'000'000;
constexpr DAT_COUNT evd_length = 8;

/// Small enough for the lowest usual limit on locked memory.
using Block = std::array<std::uint32_t, 1024>;

struct Memory {
  Block original;
  Block received;
  Block read_back;
};

struct Side {
  DAT_EP_HANDLE ep;
  DAT_EVD_HANDLE transfers;
  DAT_EVD_HANDLE connection;
};

DAT_EVD_HANDLE make_evd(DAT_IA_HANDLE ia, DAT_EVD_FLAGS flags) {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  must(dat_evd_create(ia, evd_length, DAT_HANDLE_NULL, flags, &evd), "dat_evd_create");
  return evd;
}

Side make_side(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz) {
  Side side{DAT_HANDLE_NULL, make_evd(ia, DAT_EVD_DTO_FLAG), make_evd(ia, DAT_EVD_CONNECTION_FLAG)};
  must(dat_ep_create(ia, pz, side.transfers, side.transfers, side.connection, nullptr, &side.ep),
       "dat_ep_create");
  return side;
}

[[noreturn]] void throw_bad_event(const std::string& step, const char* what) {
  const std::string cause = dat::last_failure();
  throw CallFailed(step + (cause.empty() ? " ended in " + std::string(what) : ": " + cause));
}

DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, const std::string& step) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  const DAT_RETURN code = dat_evd_wait(evd, timeout, 1, &event, &more);
  if (DAT_GET_TYPE(code) == DAT_TIMEOUT_EXPIRED) throw CallFailed(step + " timed out");
  if (code != DAT_SUCCESS) must(code, "dat_evd_wait");
  if (event.event_number != expected) throw_bad_event(step, dat::name_of(event.event_number));
  return event;
}

void await_transfer(const Side& side, const std::string& step) {
  const DAT_EVENT event = await(side.transfers, DAT_DTO_COMPLETION_EVENT, step);
  const DAT_DTO_COMPLETION_STATUS status = event.event_data.dto_completion_event_data.status;
  if (status != DAT_DTO_SUCCESS) throw_bad_event(step, dat::name_of(status));
}

void connect(DAT_IA_HANDLE ia, const Side& client, const Side& server) {
  DAT_IA_ATTR attributes{};
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  must(dat_ia_query(ia, &async_evd, DAT_IA_FIELD_ALL, &attributes, 0, nullptr), "dat_ia_query");
  DAT_EVD_HANDLE requests = make_evd(ia, DAT_EVD_CR_FLAG);
  DAT_CONN_QUAL qualifier = 0;
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  must(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp),
       "dat_psp_create_any");
  must(dat_ep_connect(client.ep, attributes.ia_address_ptr, qualifier, timeout / 2, 0, nullptr,
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
       "dat_ep_connect");
  DAT_EVENT request{};
  try {
    request = await(requests, DAT_CONNECTION_REQUEST_EVENT, "connecting");
  } catch (const CallFailed&) {
    // The client's connect has timed out by now, and its event names the cause.
    await(client.connection, DAT_CONNECTION_EVENT_ESTABLISHED, "connecting");
    throw;
  }
  must(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, server.ep, 0, nullptr),
       "dat_cr_accept");
  await(client.connection, DAT_CONNECTION_EVENT_ESTABLISHED, "connecting");
  await(server.connection, DAT_CONNECTION_EVENT_ESTABLISHED, "accepting");
}

}  // namespace

void transfer_through_loopback(const dat::Entry& entry) {
  Memory memory{};  // outlives the IA
  std::iota(memory.original.begin(), memory.original.end(), 0x01020304);
  const Session session(entry);

  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  must(dat_pz_create(session.ia(), &pz), "dat_pz_create");
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT local_key = 0;
  DAT_RMR_CONTEXT remote_key = 0;
  must(dat_lmr_create(session.ia(), DAT_MEM_TYPE_VIRTUAL, {.for_va = &memory}, sizeof memory, pz,
                      DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key, &remote_key, nullptr,
                      nullptr),
       "dat_lmr_create");
  const auto segment = [&](Block& block) {
    return DAT_LMR_TRIPLET{reinterpret_cast<DAT_VADDR>(block.data()), sizeof block, local_key};
  };
  DAT_LMR_TRIPLET original = segment(memory.original);
  DAT_LMR_TRIPLET received = segment(memory.received);
  DAT_LMR_TRIPLET read_back = segment(memory.read_back);
  const DAT_RMR_TRIPLET remote{received.virtual_address, received.segment_length, remote_key};

  const Side client = make_side(session.ia(), pz);
  const Side server = make_side(session.ia(), pz);
  constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;
  must(dat_ep_post_recv(server.ep, 1, &received, {}, flags), "dat_ep_post_recv");
  connect(session.ia(), client, server);
  must(dat_ep_post_send(client.ep, 1, &original, {}, flags), "dat_ep_post_send");
  await_transfer(client, "the send");
  await_transfer(server, "the receive");
  must(dat_ep_post_rdma_read(client.ep, 1, &read_back, {}, &remote, flags),
       "dat_ep_post_rdma_read");
  await_transfer(client, "the RDMA read");
  if (memory.read_back != memory.original) throw CallFailed("the data came back changed");
}

}  // namespace datinfo
