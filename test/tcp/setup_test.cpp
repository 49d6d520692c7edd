// Listening and connecting, against peers that are foreign, silent, many or gone.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <fstream>

#include "test/support/child.hpp"
#include "test/support/network.hpp"
#include "test/tcp/mock_peer.hpp"

namespace tcp_test {
namespace {

using namespace dapl::tcp;
using namespace std::chrono_literals;
using support::Adapter;
using support::Endpoint;
using support::must;
using support::next_event;
using support::next_request;
using support::next_success;

constexpr StartupFrame::Kind reply = StartupFrame::Kind::reply;
const Octets request = make_request({4, 4}, false, {}).encode();

DAT_RETURN listen_on(Adapter& adapter, DAT_CONN_QUAL qualifier) {
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  return dat_psp_create(adapter.ia(), qualifier, adapter.evd(DAT_EVD_CR_FLAG),
                        DAT_PSP_CONSUMER_FLAG, &psp);
}

rlim_t limit_descriptors(rlim_t limit) {
  rlimit limits{};
  getrlimit(RLIMIT_NOFILE, &limits);
  const rlim_t before = std::exchange(limits.rlim_cur, limit);
  support::must_syscall(setrlimit(RLIMIT_NOFILE, &limits), "setrlimit");
  return before;
}

class Accepting : public testing::Test {
 protected:
  StartupFrame accept(const StartupFrame& startup) {
    peer.send(startup.encode());
    must(dat_cr_accept(next_request(listener.evd), endpoint.handle, 0, nullptr));
    return peer.startup(reply);
  }

  Adapter adapter{"tcp"};
  support::Listener listener = adapter.listen();
  Endpoint endpoint = adapter.endpoint();
  MockPeer peer{listener.address};
};

TEST_F(Accepting, TakesARequestThatComesByteByByte) {
  for (const std::byte byte : request) {
    support::must_be_empty(listener.evd, 1ms);
    peer.send({byte});
  }
  next_request(listener.evd);
}

TEST_F(Accepting, DropsWhatIsNoRequestAndTurnsDownMarkers) {
  peer.send(Octets(30, std::byte{'x'}));
  EXPECT_TRUE(peer.is_dropped());

  const MockPeer hasty(listener.address);
  hasty.send(request + frame({}));
  EXPECT_TRUE(hasty.is_dropped());

  MockPeer marking(listener.address);
  marking.send(StartupFrame{.revision = 1, .markers = true}.encode());
  const StartupFrame answer = marking.startup(reply);
  EXPECT_TRUE(answer.rejected);
  EXPECT_FALSE(rejection_data(answer));
  support::must_be_empty(listener.evd);
}

TEST_F(Accepting, WithoutPeerToPeerSendsOnlyAfterTheInitiatorHas) {
  EXPECT_EQ(accept({.revision = 1}).revision, 1);
  support::await_established(endpoint);
  endpoint.send(adapter.buffer(8));
  support::must_be_empty(endpoint.request_evd, 700ms);
  EXPECT_FALSE(peer.has_input());
  peer.send(frame({.opcode = Opcode::write}));
  EXPECT_EQ(peer.next_frame().value().header.opcode, Opcode::send);
}

TEST_F(Accepting, SendsFirstToSoftIwarpAfterAWait) {
  const auto start = std::chrono::steady_clock::now();
  accept({.enhanced = {{.depths = {4, 4}}}});
  support::await_established(endpoint);
  endpoint.send(adapter.buffer(8));
  EXPECT_EQ(peer.next_frame().value().header.opcode, Opcode::send);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 500ms);
}

TEST_F(Accepting, AnswersAnEmptyReadAsReadyEvenWithoutReadDepth) {
  DAT_EP_ATTR attributes = support::modest_attributes();
  attributes.max_rdma_read_in = 0;
  endpoint = adapter.endpoint(attributes);
  accept({.enhanced = {{.depths = {1, 1}, .peer_to_peer = true, .ready_by_read = true}}});
  peer.send(frame(Opcode::read_request, 1, ReadRequest{.sink_key = 9}));
  support::await_established(endpoint);
  EXPECT_EQ(peer.next_frame().value().header, (Header{.opcode = Opcode::read_response, .key = 9}));
}

TEST_F(Accepting, FailsOnAWrongReadyMessage) {
  accept(make_request({4, 4}, false, {}));
  peer.send(frame({.opcode = Opcode::write}));
  EXPECT_EQ(peer.termination().cause, Cause::no_matching_ready);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

TEST_F(Accepting, FailsIfTheRequesterGaveUp) {
  for (const Octets& startup : {request, StartupFrame{.revision = 1}.encode()}) {
    MockPeer quitter(listener.address);
    quitter.send(startup);
    DAT_CR_HANDLE pending = next_request(listener.evd);
    quitter.close();
    const Endpoint late = adapter.endpoint();
    must(dat_cr_accept(pending, late.handle, 0, nullptr));
    next_event(late.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  }
}

TEST(Listening, SilenceEndsAfterTheHandshakeTimeOut) {
  const Setting setting("DAPL_TCP_HANDSHAKE_MS", "300");
  Adapter adapter("tcp");
  const auto listener = adapter.listen();
  // On a stalled machine this one may itself be too slow with its request.
  std::optional<MockPeer> unconfirmed;
  std::optional<DAT_EVENT> arrival;
  support::eventually([&] {
    unconfirmed.emplace(listener.address).send(request);
    support::eventually([&] {
      arrival = support::event_within(listener.evd, {});
      return arrival || unconfirmed->has_input();
    });
    return arrival.has_value();
  });
  const MockPeer silent(listener.address);
  const MockPeer halfway(listener.address);
  halfway.send({request.begin(), request.end() - 1});

  const Endpoint endpoint = adapter.endpoint();
  must(dat_cr_accept(arrival.value().event_data.cr_arrival_event_data.cr_handle, endpoint.handle, 0,
                     nullptr));
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
  EXPECT_TRUE(silent.is_dropped());
  EXPECT_TRUE(halfway.is_dropped());
}

TEST(Listening, ASilentFloodHoldsFewDescriptorsAndStarvesNobody) {
  const Setting setting("DAPL_TCP_HANDSHAKE_MS", "3600000");
  Adapter adapter("tcp");
  const rlim_t usual = limit_descriptors(256);
  const auto listener = adapter.listen();
  limit_descriptors(usual);

  std::vector<MockPeer> flood(120);
  for (const MockPeer& each : flood) each.connect(listener.address);
  const MockPeer honest(listener.address);
  honest.send(request);
  next_request(listener.evd);
  support::eventually(
      [&] { return std::ranges::count_if(flood, &MockPeer::has_input) >= 120 - 256 / 8; });
}

TEST(Listening, RequestsBeyondTheBacklogAreDropped) {
  Adapter adapter("tcp");
  const auto listener = adapter.listen(4);
  std::vector<MockPeer> flood(200);
  for (const MockPeer& each : flood) {
    each.connect(listener.address);
    each.send(request);
  }
  support::eventually([&] { return std::ranges::count_if(flood, &MockPeer::has_input) == 196; });
}

TEST(Listening, RestsWithoutDescriptorsAndRecovers) {
  Adapter adapter("tcp");
  const auto listener = adapter.listen();
  const MockPeer peer;
  // No lower, since poll() refuses to watch more descriptors than the limit.
  const rlim_t usual = limit_descriptors(3);
  peer.connect(listener.address);
  peer.send(request);
  const std::clock_t before = std::clock();
  usleep(400'000);
  const std::clock_t used = std::clock() - before;
  DAT_EVENT event;
  const DAT_RETURN early = dat_evd_dequeue(listener.evd, &event);
  limit_descriptors(usual);

  EXPECT_EQ(DAT_GET_TYPE(early), DAT_QUEUE_EMPTY);
  EXPECT_LT(used, CLOCKS_PER_SEC / 20);
  next_request(listener.evd);
}

TEST(Listening, OurOwnConnectionsDoNotBlockAQualifier) {
  Adapter adapter("tcp");
  const MockListener server;
  const Endpoint endpoint = adapter.endpoint();
  support::start_connect(endpoint, server.address());
  const MockPeer peer = server.accept();
  EXPECT_EQ(listen_on(adapter, peer.remote_port()), DAT_SUCCESS);
  EXPECT_EQ(listen_on(adapter, peer.remote_port()), DAT_CONN_QUAL_IN_USE);
}

class Connecting : public testing::Test {
 protected:
  MockPeer answer(const Octets& bytes) {
    support::start_connect(endpoint, server.address(), {}, 20s);
    MockPeer peer = server.accept();
    peer.startup(StartupFrame::Kind::request);
    peer.send(bytes);
    return peer;
  }

  Adapter adapter{"tcp"};
  Endpoint endpoint = adapter.endpoint();
  MockListener server;
};

TEST_F(Connecting, TakesARevisionOneReplyWithAFrameBehindIt) {
  endpoint.recv(adapter.buffer(8));
  const MockPeer peer = answer(StartupFrame{.kind = reply, .revision = 1}.encode() +
                               frame({.opcode = Opcode::send, .number = 1}, Octets(5)));
  support::await_established(endpoint);
  EXPECT_EQ(next_success(endpoint.recv_evd).transfered_length, 5U);
}

TEST_F(Connecting, RepeatsItsEmptyWriteToASilentResponder) {
  const MockPeer peer = answer(
      StartupFrame{.kind = reply, .enhanced = {{.peer_to_peer = true, .ready_by_write = true}}}
          .encode());
  for (int count = 0; count < 2; ++count) {
    EXPECT_EQ(peer.next_frame().value().header, (Header{.opcode = Opcode::write, .key = 1}));
  }
}

TEST_F(Connecting, FailsOnAReplyThatItCannotKeepTo) {
  for (const Octets& bytes :
       {Octets(30, std::byte{'x'}), StartupFrame{.kind = reply, .markers = true}.encode(),
        StartupFrame{.kind = reply, .enhanced = {{.peer_to_peer = true, .ready_by_read = true}}}
            .encode()}) {
    endpoint = adapter.endpoint();
    const MockPeer peer = answer(bytes);
    next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  }
}

TEST_F(Connecting, TellsAConsumersRejectionByItsMark) {
  const Octets data{std::byte{'n'}, std::byte{'o'}};
  const MockPeer peer = answer(encode_rejection({}, data));
  const auto event = next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED)
                         .event_data.connect_event_data;
  ASSERT_EQ(event.private_data_size, 2);
  EXPECT_EQ(std::memcmp(event.private_data, "no", 2), 0);

  endpoint = adapter.endpoint();
  const MockPeer other = answer(encode_rejection({}, std::nullopt));
  server.close();  // or the next try would wait in its backlog
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_F(Connecting, MapsALargeQualifierAsOpenFabricsDoes) {
  support::Address address = server.address();
  if (address.qualifier < 33534) GTEST_SKIP() << "no large qualifier maps to this port";
  address.qualifier += DAT_CONN_QUAL{32001} * 1'000'000 - 33534;
  support::start_connect(endpoint, address);
  EXPECT_TRUE(server.accept().startup(StartupFrame::Kind::request).enhanced);
}

TEST(Settings, ABadValueFailsTheOpenAndIsNamed) {
  const Setting setting("DAPL_TCP_PEER_TIMEOUT", "soon");
  EXPECT_THROW(Adapter("tcp"), support::Failure);
  EXPECT_NE(std::strstr(support::last_failure(), "DAPL_TCP_PEER_TIMEOUT"), nullptr);
}

class OwnNetwork : public testing::Test {
 protected:
  void SetUp() override {
    if (!support::NetworkNamespace::available()) GTEST_SKIP() << "cannot make a network namespace";
    visit_.emplace(network_.emplace());
  }

 private:
  std::optional<support::NetworkNamespace> network_;
  std::optional<support::NetworkNamespace::Visit> visit_;
};

TEST_F(OwnNetwork, ASocketDoesNotConnectToItself) {
  ASSERT_TRUE(std::ofstream("/proc/sys/net/ipv4/ip_local_port_range")
              << "40000 40000" << std::flush);
  Adapter adapter("tcp");
  const Endpoint endpoint = adapter.endpoint();
  support::start_connect(endpoint, adapter.address(40000));
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  EXPECT_NE(std::strstr(support::last_failure(), "refused"), nullptr) << support::last_failure();
}

TEST_F(OwnNetwork, AQualifierIsFreeAgainAtOnceAndOnlyOnTheIasAddress) {
  for (int round = 0; round < 2; ++round) {
    Adapter adapter("tcp");
    ASSERT_EQ(listen_on(adapter, 5000), DAT_SUCCESS);
    // The listener closes first, so its port is left in TIME_WAIT.
    const MockPeer peer(adapter.address(5000));
    peer.send({std::byte{'x'}});
    EXPECT_TRUE(peer.is_dropped());

    support::Address elsewhere = adapter.address(5000);
    reinterpret_cast<sockaddr_in*>(elsewhere.pointer())->sin_addr.s_addr =
        htonl(INADDR_LOOPBACK + 1);
    EXPECT_THROW(MockPeer{elsewhere}, support::Failure);
  }
}

TEST_F(OwnNetwork, TheLoopbackAdapterIsReachedByTheHostsOwnName) {
  Adapter adapter("tcp");
  const support::Listener listener = adapter.listen();
  support::Address named = listener.address;
  reinterpret_cast<sockaddr_in*>(named.pointer())->sin_addr.s_addr = htonl(0x7f000101);
  support::start_connect(adapter.endpoint(), named);
  next_request(listener.evd);
}

TEST_F(OwnNetwork, APrivilegedPortCountsAsInUse) {
  support::Child([](const support::Channel&) {
    Adapter adapter("tcp");
    support::must_syscall(seteuid(65534), "seteuid");
    const DAT_RETURN code = listen_on(adapter, 80);
    support::must_syscall(seteuid(0), "seteuid");
    if (code != DAT_CONN_QUAL_IN_USE) throw support::Failure(support::describe(code));
  }).join();
}

/// Two hosts on one link, whose interfaces have different indices.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override {
    if (!support::NetworkNamespace::available()) GTEST_SKIP() << "cannot make a network namespace";
    near_.emplace();
    far_.emplace().run({"ip", "link", "add", "spare0", "type", "veth", "peer", "name", "spare1"});
    near_->link("link0", "192.0.2.1/24", *far_, "192.0.2.2/24");
  }

  std::optional<support::NetworkNamespace> near_, far_;
};

TEST_F(TwoHosts, ConnectWithOnlyLinkLocalAddresses) {
  for (const auto& [host, address] : {std::pair{&*near_, "fe80::1/64"}, {&*far_, "fe80::2/64"}}) {
    host->run({"ip", "link", "set", "link0", "down"});
    host->run({"ip", "link", "set", "link0", "addrgenmode", "none"});
    host->run({"ip", "address", "flush", "dev", "link0"});
    host->run({"ip", "address", "add", address, "dev", "link0", "nodad"});
    host->run({"ip", "link", "set", "link0", "up"});
  }
  const support::NetworkNamespace::Visit there(*far_);
  Adapter server("tcp-link0");
  const support::Listener listener = server.listen();
  const support::NetworkNamespace::Visit here(*near_);
  Adapter client("tcp-link0");
  ASSERT_NE(client.address(0).host.sin6_scope_id, listener.address.host.sin6_scope_id);
  const Endpoint endpoint = client.endpoint();
  support::start_connect(endpoint, listener.address);
  support::accept(server.endpoint(), listener);
  support::await_established(endpoint);
}

TEST_F(TwoHosts, CrcIsAskedOfAnotherHostOnly) {
  const auto asks_for_crc = [this](const support::NetworkNamespace& from, const char* setting) {
    const Setting crc("DAPL_TCP_CRC", setting);
    const support::NetworkNamespace::Visit there(*far_);
    Adapter server("tcp-link0");
    const support::Listener listener = server.listen();
    MockPeer peer = [&] {
      const support::NetworkNamespace::Visit here(from);
      return MockPeer(listener.address);
    }();
    peer.send(request);
    must(dat_cr_accept(next_request(listener.evd), server.endpoint().handle, 0, nullptr));
    return peer.startup(reply).crc;
  };
  EXPECT_TRUE(asks_for_crc(*near_, ""));
  EXPECT_FALSE(asks_for_crc(*near_, "0"));
  EXPECT_FALSE(asks_for_crc(*far_, ""));
}

TEST_F(TwoHosts, TheLoopbackAdapterIsNotReachedFromTheOther) {
  const support::NetworkNamespace::Visit there(*far_);
  Adapter loopback("tcp");
  const support::Listener listener = loopback.listen();
  const support::Address outside = Adapter("tcp-link0").address(listener.address.qualifier);
  const support::NetworkNamespace::Visit here(*near_);
  EXPECT_THROW(MockPeer{outside}, support::Failure);
}

}  // namespace
}  // namespace tcp_test
