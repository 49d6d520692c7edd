// The scm set-up: which entries use it, and how it meets peers that are old, silent or wrong.
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "providers/verbs/scm/wire.hpp"
#include "test/support/child.hpp"
#include "test/support/descriptor.hpp"
#include "test/verbs/guest.hpp"
#include "test/verbs/interposer.hpp"

namespace verbs_test {
namespace {

namespace scm = dapl::verbs::scm;
using Scm = InGuest;

sockaddr_in socket_address(const Address& address) {
  sockaddr_in result{};
  std::memcpy(&result, &address.host, sizeof result);
  result.sin_port = htons(static_cast<std::uint16_t>(address.qualifier + 1000));
  return result;
}

/// A peer that writes whatever bytes the test gives it.
class RawPeer {
 public:
  explicit RawPeer(Descriptor socket) : socket_(std::move(socket)) {}
  explicit RawPeer(const Address& listener) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in to = socket_address(listener);
    must_syscall(::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to),
                 "connect");
  }

  void send(const std::string& bytes) const {
    must_syscall(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
  }
  /// What one read gives; empty once the other side has closed.
  std::string receive() const {
    pollfd readable{socket_.get(), POLLIN, 0};
    require(poll(&readable, 1, static_cast<int>(patience() / 1ms)) == 1, "the provider is silent");
    std::array<char, 512> bytes{};
    const ssize_t count = read(socket_.get(), bytes.data(), bytes.size());
    return {bytes.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
  }

 private:
  Descriptor socket_;
};

/// From a queue pair that does not exist, on this host's own port.
std::string message(const Adapter& adapter, scm::Message::Kind kind, const std::string& data = {}) {
  scm::Message made{.kind = kind, .queue_number = 0x4321, .reads_in = 4, .mtu = IBV_MTU_512};
  inet_pton(AF_INET6, attribute_of(adapter, "DAT_IB_GID").c_str(), made.gid.data());
  made.private_data = std::as_bytes(std::span(data));
  const dapl::verbs::Payload bytes = scm::encode(made);
  return {reinterpret_cast<const char*>(bytes.bytes().data()), bytes.bytes().size()};
}

std::string request(const Adapter& adapter, const std::string& data = {}) {
  return message(adapter, scm::Message::Kind::request, data);
}

const std::string ready("\0\x09\0\x05", 4);

TEST_F(Scm, ServesTheEntriesThatAskForItAndThoseOfAbsentLibraries) {
  for (const char* name : {"scm", "ofa-v2-rxe0-1", "ofa-v2-rxe0-1u"}) {
    EXPECT_EQ(attribute_of(Adapter(name), "DAPPLE_SETUP"), "scm") << name;
  }
  EXPECT_EQ(attribute_of(Adapter("by-device"), "DAPPLE_SETUP"), "rdma_cm");
  EXPECT_EQ(try_to_open("scm-on-iwarp"), unsupported());
  require_mention("iWARP device, which cannot use the scm set-up");
}

TEST_F(Scm, ServesADeviceWithOnlyALinkLocalAddress) {
  shell("ip address delete 192.0.2.1/24 dev roce0");
  {
    ConnectedPair pair("rxe0");
    EXPECT_EQ(attribute_of(pair.client_side, "DAPPLE_SETUP"), "scm");
    EXPECT_EQ(attribute_of(pair.client_side, "DAPL_SCM_NETDEV"), "198.51.100.1");
    exchange(pair);
  }
  shell("ip address add 192.0.2.1/24 dev roce0");
  eventually([] { return attribute_of(Adapter("rxe0"), "DAPPLE_SETUP") == "rdma_cm"; });
}

TEST_F(Scm, ADeviceWithNoAddressDoesNotOpenAndAutoPassesOverIt) {
  const std::string gid = attribute_of(Adapter("scm"), "DAT_IB_GID");
  shell("ip address flush dev roce0");
  for (const char* name : {"rxe0", "scm"}) {
    EXPECT_EQ(DAT_GET_TYPE(try_to_open(name)), DAT_INVALID_ADDRESS) << name;
    EXPECT_NO_THROW(require_mention("lacks the link-local address " + gid)) << name;
  }
  EXPECT_EQ(attribute_of(Adapter("auto"), "DAT_IB_DEVICE_NAME"), "siw0");

  shell("ip address add " + gid + "/64 dev roce0 && ip address add 192.0.2.1/24 dev roce0");
  eventually([] { return try_to_open("scm") == DAT_SUCCESS; });
  eventually([] { return attribute_of(Adapter("rxe0"), "DAPPLE_SETUP") == "rdma_cm"; });
}

TEST_F(Scm, AMalformedOrSilentRequesterCostsItsOwnConnectionAlone) {
  const Variables impatient{{"DAPL_SCM_HANDSHAKE_MS", "1000"}};
  Adapter adapter("scm");
  const Listener listener = adapter.listen();
  std::string multicast = request(adapter);
  multicast.replace(41, 3, "\xff\xff\xff");
  for (const std::string& bytes : {std::string("GET / HTTP/1.1\r\n"), multicast,
                                   request(adapter) + "x", std::string(4096, '\0')}) {
    const RawPeer wrong(listener.address);
    wrong.send(bytes);
    EXPECT_EQ(wrong.receive(), "");
  }

  const RawPeer silent(listener.address);
  const RawPeer halting(listener.address);
  halting.send(request(adapter).substr(0, 100));
  const RawPeer never_ready(listener.address);
  never_ready.send(request(adapter));
  const Endpoint waiting = adapter.endpoint();
  must(dat_cr_accept(next_request(listener.evd), waiting.handle, 0, nullptr));

  Adapter other("scm");
  const Endpoint client = other.endpoint();
  start_connect(client, listener.address);
  accept(adapter.endpoint(), listener);
  await_established(client);

  EXPECT_EQ(silent.receive(), "");
  EXPECT_EQ(halting.receive(), "");
  next_event(waiting.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  must_be_empty(listener.evd);
  EXPECT_EQ(client.state(), DAT_EP_STATE_CONNECTED);
}

TEST_F(Scm, AcceptsEveryFormOfRequestAndAnswersInKind) {
  const Interposer device;
  Adapter adapter("scm");
  const Listener listener = adapter.listen();
  const struct {
    char version;
    std::size_t extra_in_request, extra_in_reply;
    ibv_mtu mtu;
  } forms[] = {{9, 0, 0, IBV_MTU_512}, {9, 2, 0, IBV_MTU_512}, {7, 2, 2, IBV_MTU_1024}};
  for (const auto& form : forms) {
    std::string bytes = request(adapter, "hello");
    bytes[1] = form.version;
    bytes.insert(148, form.extra_in_request, 'x');
    const RawPeer peer(listener.address);
    peer.send(bytes);
    const DAT_CR_HANDLE arrived = next_request(listener.evd);
    DAT_CR_PARAM parameters{};
    must(dat_cr_query(arrived, DAT_CR_FIELD_ALL, &parameters));
    EXPECT_EQ(
        std::string(static_cast<char*>(parameters.private_data), parameters.private_data_size),
        "hello");

    const Endpoint server = adapter.endpoint();
    std::string answer = "welcome";
    must(dat_cr_accept(arrived, server.handle, answer.size(), answer.data()));
    EXPECT_EQ(peer.receive().substr(148 + form.extra_in_reply), answer);
    EXPECT_EQ(device.last_rtr.path_mtu, form.mtu);
    EXPECT_EQ(device.last_rtr.dest_qp_num, 0x4321U);
    peer.send(ready);
    await_established(server);
    must(dat_ep_disconnect(server.handle, DAT_CLOSE_ABRUPT_FLAG));
    EXPECT_EQ(peer.receive(), std::string("\0\0\xde\xad", 4));
  }
}

TEST_F(Scm, ADroppedRequestGetsTheProvidersReject) {
  Adapter adapter("scm");
  const Listener listener = adapter.listen();
  const RawPeer peer(listener.address);
  peer.send(request(adapter));
  next_request(listener.evd);
  const std::string expected = message(adapter, scm::Message::Kind::provider_reject);
  must(adapter.close());
  EXPECT_EQ(peer.receive(), expected);
}

TEST_F(Scm, AWrongReplyEndsTheConnect) {
  Adapter adapter("scm");
  const Address address = adapter.address(7000);
  const sockaddr_in local = socket_address(address);
  const Descriptor door(socket(AF_INET, SOCK_STREAM, 0));
  must_syscall(bind(door.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local), "bind");
  must_syscall(listen(door.get(), 1), "listen");

  std::string of_datagrams = message(adapter, scm::Message::Kind::reply);
  of_datagrams[63] = IBV_QPT_UD;
  for (const std::string& reply : {std::string("SSH-2.0-server\r\n"), of_datagrams}) {
    const Endpoint client = adapter.endpoint();
    start_connect(client, address);
    const RawPeer peer{Descriptor(::accept(door.get(), nullptr, nullptr))};
    EXPECT_EQ(peer.receive().size(), 148U);
    peer.send(reply);
    next_event(client.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }
}

TEST_F(Scm, ThePeersDeathEndsTheConnection) {
  Child peer([](const Channel& test) {
    Adapter adapter("scm");
    connect(adapter.endpoint(), test.receive<Address>());
    pause();
  });
  Adapter adapter("scm");
  const Listener listener = adapter.listen();
  const Endpoint server = adapter.endpoint();
  peer.channel().send(listener.address);
  accept(server, listener);
  peer.kill();
  next_event(server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace verbs_test
