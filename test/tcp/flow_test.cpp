// Confirmed writes, the window, the backlog and the disconnect handshake: on the wire, against a
// peer that is not Dapple, and between two Dapple ends.
#include <gtest/gtest.h>

#include <string>

#include "providers/tcp/notice.hpp"
#include "test/support/child.hpp"
#include "test/tcp/mock_peer.hpp"

namespace tcp_test {
namespace {

using namespace dapl::tcp;
using namespace std::chrono_literals;
using support::Adapter;
using support::Buffer;
using support::ConnectedPair;
using support::Endpoint;
using support::must;
using support::must_be_empty;
using support::next_event;
using support::next_success;

constexpr DAT_RMR_TRIPLET somewhere{.virtual_address = 64, .segment_length = 64, .rmr_context = 7};

Octets send_frame(std::uint32_t number, std::size_t size = 8) {
  return frame({.opcode = Opcode::send, .number = number}, Octets(size, std::byte{1}));
}

/// Reads up to the next read request, which must be empty, and returns its response.
Octets confirmation_for(const MockPeer& peer) {
  for (;;) {
    const MockPeer::Frame next = peer.next_frame().value();
    if (next.header.opcode != Opcode::read_request) continue;
    const ReadRequest read = ReadRequest::decode(next.payload.data());
    EXPECT_EQ(read.length, 0U);
    return frame({.opcode = Opcode::read_response, .key = read.sink_key});
  }
}

void disconnect(const Endpoint& endpoint) {
  must(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_GRACEFUL_FLAG));
}

void expect_broken(const Endpoint& endpoint, const std::string& cause) {
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_NE(std::string(support::last_failure()).find(cause), std::string::npos)
      << support::last_failure();
}

DAT_EP_ATTR without_reads() {
  DAT_EP_ATTR attributes = support::modest_attributes();
  attributes.max_rdma_read_in = attributes.max_rdma_read_out = 0;
  return attributes;
}

class OtherPeer : public testing::Test {
 protected:
  Adapter adapter{"tcp"};
  Buffer word = adapter.buffer(8);
  MockedEndpoint link{adapter};
};

TEST_F(OtherPeer, AWriteCompletesOnlyWhenItsEmptyReadIsAnswered) {
  const MockedEndpoint shallow(adapter, false, without_reads());
  shallow.endpoint.write(word, somewhere);
  const Octets response = confirmation_for(shallow.peer);
  must_be_empty(shallow.endpoint.request_evd, 20ms);
  shallow.peer.send(response);
  next_success(shallow.endpoint.request_evd);
}

TEST_F(OtherPeer, OneThatGrantsNoReadsOrMayBeSoftIwarpGetsNoEmptyRead) {
  using Enhanced = StartupFrame::Enhanced;
  for (const Enhanced& reply :
       {Enhanced{.peer_to_peer = true, .ready_by_send = true},
        Enhanced{.depths = {4, 4}, .peer_to_peer = true, .ready_by_write = true}}) {
    const Endpoint endpoint = adapter.endpoint();
    const MockListener server;
    support::start_connect(endpoint, server.address());
    MockPeer peer = server.accept();
    peer.startup(StartupFrame::Kind::request);
    peer.send(StartupFrame{.kind = StartupFrame::Kind::reply, .enhanced = reply}.encode());
    support::await_established(endpoint);
    endpoint.write(word, somewhere);
    next_success(endpoint.request_evd);
    disconnect(endpoint);
    while (const auto next = peer.next_frame())
      EXPECT_NE(next->header.opcode, Opcode::read_request);
  }
}

TEST_F(OtherPeer, AResponsePassesMessagesThatHaveNoReceive) {
  link.peer.send(send_frame(1) + send_frame(2));
  link.endpoint.write(word, somewhere);
  link.peer.send(confirmation_for(link.peer));
  next_success(link.endpoint.request_evd);
  for (int count = 0; count < 2; ++count) {
    link.endpoint.recv(word);
    EXPECT_EQ(next_success(link.endpoint.recv_evd).transfered_length, 8U);
  }
}

TEST_F(OtherPeer, AGracefulDisconnectWaitsForItsCloseOrItsRefusal) {
  MockedEndpoint refusing(adapter);
  for (const MockedEndpoint* each : {&link, &refusing}) {
    each->endpoint.send(word);
    disconnect(each->endpoint);
    EXPECT_EQ(each->peer.next_frame().value().header.opcode, Opcode::send);
    EXPECT_TRUE(each->peer.is_dropped());
    EXPECT_EQ(each->endpoint.state(), DAT_EP_STATE_DISCONNECT_PENDING);
  }
  link.peer.close();
  next_event(link.endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  refusing.peer.send(frame({.opcode = Opcode::terminate, .number = 1},
                           {std::byte{0x12}, std::byte{0x05}, {}, {}}));
  expect_broken(refusing.endpoint, "longer than its receive");
}

TEST_F(OtherPeer, OneThatSetsUpAsDappleDoesButTakesNoNoticesGetsAFin) {
  for (const bool answers : {true, false}) {
    const Endpoint endpoint = adapter.endpoint();
    const MockListener server;
    support::start_connect(endpoint, server.address());
    MockPeer peer = server.accept();
    peer.send(
        make_acceptance(peer.startup(StartupFrame::Kind::request), {4, 4}, false, {}).encode());
    support::await_established(endpoint);
    endpoint.send(word);
    disconnect(endpoint);
    const Octets response = confirmation_for(peer);
    if (answers) {
      peer.send(response);
      EXPECT_TRUE(peer.is_dropped());
    }
    peer.close();
    next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

// In one test, since each takes dapl::orphan_timeout.
TEST_F(OtherPeer, MessagesThatNeverFindAReceiveBreakTheConnectionWithACause) {
  const auto start = std::chrono::steady_clock::now();
  link.peer.send(send_frame(1) + send_frame(2) + send_frame(3));
  link.peer.close();

  // This one sends more than the backlog holds, ahead of a response.
  const MockedEndpoint flooded(adapter);
  flooded.endpoint.write(word, somewhere);
  std::uint32_t number = 1;
  for (; number <= window_size / 60'000 + 5; ++number)
    flooded.peer.send(send_frame(number, 60'000));

  // This one's FIN is stuck behind more than the backlog and the socket hold.
  MockedEndpoint choked(adapter);
  for (number = 1;; ++number) {
    const Octets message = send_frame(number, 60'000);
    if (number <= window_size / 60'000 + 5) {
      choked.peer.send(message);
    } else if (choked.peer.offer(message) != message.size()) {
      break;
    }
  }
  choked.peer.close();

  expect_broken(link.endpoint, "3 messages that it sent found no receive");
  EXPECT_GE(std::chrono::steady_clock::now() - start, 5s);
  expect_broken(flooded.endpoint, "behind more than 4 MiB");
  expect_broken(choked.endpoint, "at least ");
}

TEST(OwnPeer, WritesAreConfirmedWithoutReadDepthButReadsAreRefused) {
  Adapter near("tcp");
  Adapter far("tcp");
  const Endpoint client = near.endpoint();
  const Endpoint server = far.endpoint(without_reads());
  support::connect(client, far, server);
  const Buffer here = near.buffer(8);
  const Buffer there = far.buffer(8);
  there.fill(1);
  server.write(there, here.remote());
  next_success(server.request_evd);
  EXPECT_TRUE(here.holds(1));
  client.read(here, there.remote());
  support::next_completion(client.request_evd, DAT_DTO_ERR_REMOTE_RESPONDER);
}

TEST(OwnPeer, TheLastWriteOfAPingPongCompletesThoughNothingCarriesItsResponse) {
  ConnectedPair pair("tcp");
  const Buffer near = pair.client_side.buffer(8);
  const Buffer far = pair.server_side.buffer(8);
  for (int round = 0; round < 6; ++round) {
    if (round != 0) {
      pair.server.write(far, near.remote());
      next_success(pair.server.request_evd);
    }
    pair.client.write(near, far.remote());
    next_success(pair.client.request_evd);
  }
}

TEST(OwnPeer, ResponsesPassAnUnmatchedSendLargerThanTheWindow) {
  ConnectedPair pair("tcp");
  const Buffer message = pair.client_side.buffer(std::size_t{3} * window_size);
  const Buffer inbox = pair.server_side.buffer(message.size());
  message.fill(1);
  pair.client.send(message);
  for (int round = 0; round < 3; ++round) {
    pair.server.read(inbox.slice(0, 1 << 20), message.slice(0, 1 << 20).remote());
    next_success(pair.server.request_evd);
  }
  must_be_empty(pair.client.request_evd);
  pair.server.recv(inbox);
  next_success(pair.server.recv_evd);
  EXPECT_TRUE(inbox.holds(1));
}

TEST(OwnPeer, ResponsesPassSendsThatWaitForASharedReceive) {
  Adapter near("tcp");
  Adapter far("tcp");
  DAT_SRQ_ATTR shared{.max_recv_dtos = 4, .max_recv_iov = 1};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  must(dat_srq_create(far.ia(), far.pz(), &shared, &srq));
  Endpoint server{.recv_evd = far.evd(DAT_EVD_DTO_FLAG),
                  .request_evd = far.evd(DAT_EVD_DTO_FLAG),
                  .connect_evd = far.evd(DAT_EVD_CONNECTION_FLAG)};
  DAT_EP_ATTR attributes = support::modest_attributes();
  must(dat_ep_create_with_srq(far.ia(), far.pz(), server.recv_evd, server.request_evd,
                              server.connect_evd, srq, &attributes, &server.handle));
  const Endpoint client = near.endpoint();
  support::connect(client, far, server);

  constexpr int count = 24;
  const Buffer message = near.buffer(window_size / 8);
  const Buffer inbox = far.buffer(message.size());
  const Buffer word = far.buffer(8);
  for (int sent = 0; sent < count; ++sent) client.send(message);
  for (int taken = 0; taken < count; ++taken) {
    server.read(word, message.slice(0, 8).remote());
    next_success(server.request_evd);
    DAT_LMR_TRIPLET segment = inbox.local();
    must(dat_srq_post_recv(srq, 1, &segment, support::cookie(0)));
    next_success(server.recv_evd);
  }
}

TEST(OwnPeer, BothEndsDisconnectAtOnceWithRequestsBehindUnmatchedSends) {
  for (const std::size_t size : {std::size_t{8}, std::size_t{2} * window_size}) {
    ConnectedPair pair("tcp");
    const Buffer near = pair.client_side.buffer(size);
    const Buffer far = pair.server_side.buffer(size);
    pair.client.send(near);
    pair.server.send(far);
    pair.client.write(near.slice(0, 8), far.remote());
    pair.server.read(far.slice(0, 8), near.slice(0, 8).remote());
    disconnect(pair.client);
    disconnect(pair.server);
    next_event(pair.client.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
    next_event(pair.server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  }
}

TEST(OwnPeer, OneThatIsKilledBeforeTakingAMessageBreaksTheDisconnect) {
  support::Child child([](const support::Channel& parent) {
    Adapter adapter("tcp");
    support::connect(adapter.endpoint(), parent.receive<support::Address>());
    parent.notify();
    parent.await();
  });
  Adapter adapter("tcp");
  const Endpoint endpoint = adapter.endpoint();
  const support::Listener listener = adapter.listen();
  child.channel().send(listener.address);
  support::accept(endpoint, listener);
  child.channel().await();
  endpoint.send(adapter.buffer(8));
  next_success(endpoint.request_evd);
  disconnect(endpoint);
  // Long enough for the peer to empty its socket, so that its death sends a FIN and no reset.
  must_be_empty(endpoint.connect_evd, 300ms);
  child.kill();
  expect_broken(endpoint, "the peer died");
}

TEST(OwnPeer, ClosingAnIaHandsAFullWindowToAPeerThatHasNoReceives) {
  ConnectedPair pair("tcp");
  constexpr int count = 60;
  const Buffer message = pair.client_side.buffer(60'000);
  for (int sent = 0; sent < count; ++sent) pair.client.send(message);
  for (int sent = 0; sent < count; ++sent) next_success(pair.client.request_evd);
  must(pair.client_side.close());
  const Buffer inbox = pair.server_side.buffer(message.size());
  for (int taken = 0; taken < count; ++taken) {
    pair.server.recv(inbox);
    next_success(pair.server.recv_evd);
  }
  next_event(pair.server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace
}  // namespace tcp_test
