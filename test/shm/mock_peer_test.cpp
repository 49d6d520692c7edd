// The provider against a peer that is broken, of another version, or caught at an awkward moment.
#include "test/shm/mock_peer.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <thread>
#include <vector>

#include "test/support/background.hpp"
#include "test/support/child.hpp"
#include "test/support/connection.hpp"

namespace dapl::shm {
namespace {

using support::Buffer;
using support::Endpoint;
using support::next_completion;
using support::next_ending;
using support::next_event;
using support::next_success;

constexpr std::uint32_t large = 1 << 20;

class AgainstMock : public testing::Test {
 protected:
  Qualifier qualifier() const { return listener.address.qualifier; }

  MockPeer connected_mock() {
    MockPeer mock(qualifier());
    support::must(dat_cr_accept(support::next_request(listener.evd), endpoint.handle, 0, nullptr));
    mock.finish_handshake();
    support::await_established(endpoint);
    return mock;
  }

  /// A real connection through the same listener and IA.
  void expect_service() {
    const Endpoint client = adapter.endpoint();
    const Endpoint server = adapter.endpoint();
    const Buffer out = adapter.buffer(100);
    const Buffer in = adapter.buffer(100);
    support::start_connect(client, listener.address);
    support::accept(server, listener);
    support::await_established(client);
    out.fill(1);
    server.recv(in);
    client.send(out);
    next_success(server.recv_evd);
    EXPECT_TRUE(in.holds(1));
  }

  void expect_only_this_connection_breaks() {
    EXPECT_EQ(next_ending(endpoint.connect_evd), DAT_CONNECTION_EVENT_BROKEN);
    expect_service();
  }

  /// Has `endpoint` connect to a mock listener, and returns the socket that it is to answer on.
  Socket take_request() {
    const Qualifier mocks = qualifier() + (Qualifier{1} << 40);
    const Socket listening = Socket::open(DAT_RESOURCE_DEVICE);
    EXPECT_EQ(listening.listen(common_name(mocks)), 0);
    support::start_connect(endpoint, adapter.address(mocks));
    Socket socket = listening.accept();
    Packet request;
    await_packet(socket, request);
    return socket;
  }

  support::Adapter adapter{"shm"};
  support::Listener listener = adapter.listen();
  Endpoint endpoint = adapter.endpoint();
};

void send_as_next_version(const Socket& socket, Handshake::Step step) {
  Packet packet = encode({step});
  packet.buffer[4] = std::byte{protocol_version + 1};
  send(socket.get(), packet.buffer.data(), packet.size, 0);
}

TEST_F(AgainstMock, GarbageForARequestIsDropped) {
  const Socket garbage = dial(qualifier());
  garbage.ring();
  EXPECT_TRUE(is_closed_by_peer(garbage));
  const Socket out_of_turn = dial(qualifier());
  out_of_turn.send({Handshake::Step::ready});
  EXPECT_TRUE(is_closed_by_peer(out_of_turn));
  support::must_be_empty(listener.evd);
  expect_service();
}

TEST_F(AgainstMock, ARequesterOfAnotherVersionLearnsOurs) {
  const Socket socket = Socket::open(DAT_RESOURCE_TEP);
  ASSERT_EQ(socket.connect(common_name(qualifier())), 0);
  send_as_next_version(socket, Handshake::Step::request);
  Packet answer;
  ASSERT_EQ(await_packet(socket, answer), Socket::Received::packet);
  EXPECT_EQ(std::get<Handshake>(decode_handshake(answer.bytes())).step, Handshake::Step::reject);
  support::must_be_empty(listener.evd);
}

TEST_F(AgainstMock, AListenerOfAnotherVersionIsNoPeersRejection) {
  const Socket socket = take_request();
  send_as_next_version(socket, Handshake::Step::reject);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  EXPECT_NE(std::strstr(support::last_failure(), "another version"), nullptr);
}

TEST_F(AgainstMock, MemoryThatCouldShrinkIsRefused) {
  const Socket socket = take_request();
  const support::Descriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.get(), sizeof(Shared)), 0);
  socket.send({Handshake::Step::offer}, ready_file().get());
  socket.send({Handshake::Step::accept}, unsealed.get());
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_F(AgainstMock, SilentCallersAreBoundedAndStarveNobody) {
  constexpr std::size_t most_pending = 512;
  std::vector<Socket> silent(most_pending + 50);
  for (Socket& socket : silent) socket = dial(qualifier());
  expect_service();
  for (std::size_t oldest = 0; oldest < silent.size() - most_pending; ++oldest) {
    ASSERT_TRUE(silent[oldest].peer_closed()) << oldest;
  }
}

TEST_F(AgainstMock, AcceptFailsIfTheRequesterHasLeft) {
  std::optional<MockPeer> mock(qualifier());
  DAT_CR_HANDLE request = support::next_request(listener.evd);
  mock.reset();
  ASSERT_EQ(dat_cr_accept(request, endpoint.handle, 0, nullptr), DAT_SUCCESS);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

/// These wait for the provider's own time-outs.
class Patience : public AgainstMock {};

TEST_F(Patience, AnAcceptThatIsNeverConfirmedFails) {
  const MockPeer mock(qualifier());
  support::must(dat_cr_accept(support::next_request(listener.evd), endpoint.handle, 0, nullptr));
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

TEST_F(Patience, ASlowReceiverGetsAllThatWasSentBeforeADisconnect) {
  constexpr int count = 8;
  const Endpoint client = adapter.endpoint();
  const Buffer message = adapter.buffer(8);
  support::start_connect(client, listener.address);
  support::accept(endpoint, listener);
  support::await_established(client);
  for (int sent = 0; sent < count; ++sent) {
    client.send(message);
    next_success(client.request_evd);
  }
  support::must(dat_ep_disconnect(client.handle, DAT_CLOSE_ABRUPT_FLAG));
  for (int received = 0; received < count; ++received) {
    support::must_be_empty(endpoint.connect_evd, std::chrono::milliseconds(500));
    endpoint.recv(message);
    next_success(endpoint.recv_evd);
  }
  EXPECT_EQ(next_ending(endpoint.connect_evd), DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(AgainstMock, ACorruptCellBreaksOnlyItsConnection) {
  MockPeer mock = connected_mock();
  const Buffer in = adapter.buffer(256);
  endpoint.recv(in);
  endpoint.recv(in);
  mock.write(Kind::send, CellHeader::short_form, 0);
  mock.write(Kind::send, CellHeader::short_form, max_short + 1);
  next_success(endpoint.recv_evd);
  next_completion(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
  EXPECT_TRUE(in.is_zero());
  expect_only_this_connection_breaks();
}

TEST_F(AgainstMock, ImpossibleAcksBreakOnlyTheirConnection) {
  const MockPeer mock = connected_mock();
  endpoint.write(adapter.buffer(8), {.segment_length = 8});
  mock.theirs().requests.acks.cells = 2;
  mock.ring();
  next_completion(endpoint.request_evd, DAT_DTO_ERR_FLUSHED);
  expect_only_this_connection_breaks();
}

TEST_F(AgainstMock, ACopyRequestOutsideItsSegmentBreaksOnlyItsConnection) {
  const MockPeer mock = connected_mock();
  endpoint.send(adapter.buffer(large));
  CopyRequest& copy_request = mock.theirs().requests.copy_request;
  copy_request.offset = large - 100;
  copy_request.size = 4096;
  copy_request.state = CopyRequest::State::stage;
  mock.ring();
  next_completion(endpoint.request_evd, DAT_DTO_ERR_FLUSHED);
  expect_only_this_connection_breaks();
}

TEST_F(AgainstMock, AZeroCopyOfUnmappedMemoryBreaksOnlyItsConnection) {
  MockPeer mock = connected_mock();
  endpoint.recv(adapter.buffer(large));
  mock.write(Kind::send, CellHeader::zero_copy, large - 16, {.length = large}, 4096);
  next_completion(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
  expect_only_this_connection_breaks();
}

TEST_F(AgainstMock, LmrFreeWaitsForARunningCopy) {
  const MockPeer mock = connected_mock();
  const Buffer lent = adapter.buffer(large);
  const Buffer unrelated = adapter.buffer(8);
  endpoint.send(lent);
  mock.ours().claim.held = 1;

  EXPECT_EQ(dat_lmr_free(unrelated.lmr), DAT_SUCCESS);
  EXPECT_EQ(mock.ours().claim.gate, Gate::open);
  std::thread copier([&] {
    support::eventually([&] { return mock.ours().claim.gate != Gate::open; });
    mock.ours().claim.held = 0;
  });
  const DAT_RETURN code = dat_lmr_free(lent.lmr);
  EXPECT_TRUE(mock.ours().claim.held == 0 || code != DAT_SUCCESS);
  copier.join();
  EXPECT_NE(next_completion(endpoint.request_evd).status, DAT_DTO_SUCCESS);
  expect_only_this_connection_breaks();
}

TEST_F(AgainstMock, ARefusedLmrFreeChangesNothing) {
  const MockPeer mock = connected_mock();
  const Buffer lent = adapter.buffer(large);
  endpoint.send(lent);
  mock.ours().claim.held = 1;
  support::Background freeing([&] { return dat_lmr_free(lent.lmr); });
  support::eventually([&] { return mock.ours().claim.gate == Gate::suspended; });
  EXPECT_EQ(freeing.result(), support::bad_state(DAT_INVALID_STATE_LMR_IN_USE));
  EXPECT_EQ(mock.ours().claim.gate, Gate::open);
  EXPECT_EQ(endpoint.state(), DAT_EP_STATE_CONNECTED);
  support::must_be_empty(endpoint.request_evd);
  mock.ours().claim.held = 0;
  EXPECT_EQ(dat_lmr_free(lent.lmr), DAT_SUCCESS);
}

TEST_F(AgainstMock, NothingIsFlushedUnderARunningCopy) {
  const MockPeer mock = connected_mock();
  endpoint.recv(adapter.buffer(large));
  mock.ours().claim.held = 1;
  support::must(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_ABRUPT_FLAG));
  EXPECT_EQ(mock.ours().claim.gate, Gate::revoked);
  EXPECT_EQ(endpoint.state(), DAT_EP_STATE_DISCONNECT_PENDING);
  support::must_be_empty(endpoint.recv_evd);
  mock.ours().claim.held = 0;
  next_completion(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
  EXPECT_EQ(next_ending(endpoint.connect_evd), DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(AgainstMock, EpFreeWaitsForARunningCopyWithTheLockReleased) {
  const MockPeer mock = connected_mock();
  mock.ours().claim.held = 1;
  support::Background freeing([&] { return dat_ep_free(endpoint.handle); });
  support::eventually([&] { return mock.ours().claim.gate == Gate::revoked; });
  expect_service();
  EXPECT_FALSE(freeing.done());
  mock.ours().claim.held = 0;
  EXPECT_EQ(freeing.result(), DAT_SUCCESS);
}

TEST_F(AgainstMock, IaCloseWaitsForARunningCopy) {
  const MockPeer mock = connected_mock();
  mock.ours().claim.held = 1;
  support::Background closing([&] { return adapter.close(); });
  support::eventually([&] { return mock.ours().claim.gate == Gate::revoked; });
  closing.await_sleep();
  mock.ours().claim.held = 0;
  EXPECT_EQ(closing.result(), DAT_SUCCESS);
}

TEST(AgainstStoppedMock, AClaimHoldsUntilItsProcessDies) {
  support::Child child([](const support::Channel& channel) {
    MockPeer mock(channel.receive<Qualifier>());
    mock.finish_handshake();
    mock.ours().claim.held = 1;
    channel.notify();
    channel.await();
  });
  support::Adapter adapter("shm");
  const support::Listener listener = adapter.listen();
  const Endpoint endpoint = adapter.endpoint();
  const Buffer lent = adapter.buffer(large);
  child.channel().send(listener.address.qualifier);
  support::accept(endpoint, listener);
  child.channel().await();
  child.stop();

  endpoint.send(lent);
  EXPECT_EQ(dat_lmr_free(lent.lmr), support::bad_state(DAT_INVALID_STATE_LMR_IN_USE));
  child.kill();
  EXPECT_EQ(dat_lmr_free(lent.lmr), DAT_SUCCESS);
}

}  // namespace
}  // namespace dapl::shm
