// An established connection against a peer that breaks the rules, stops reading or goes away.
#include <dat2/dat_ib_extensions.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "test/tcp/mock_peer.hpp"

namespace tcp_test {
namespace {

using namespace dapl::tcp;
using namespace std::chrono_literals;
using support::Buffer;
using support::next_completion;
using support::next_event;
using support::next_success;

const Octets eight(8, std::byte{0x55});

Octets with_byte(Octets bytes, std::size_t at, unsigned value) {
  bytes.at(at) = static_cast<std::byte>(value);
  return bytes;
}

Octets send_frame(std::uint32_t number = 1, const Octets& payload = eight, bool crc = false) {
  return frame({.opcode = Opcode::send, .number = number}, payload, crc);
}

Octets write_frame(const Buffer& to, std::int64_t offset = 0, bool crc = false) {
  return frame({.key = to.rmr_context, .offset = to.address() + offset}, eight, crc);
}

Octets read_frame(const Buffer& from, std::uint32_t length, std::uint32_t number = 1) {
  return frame(Opcode::read_request, number,
               ReadRequest{1, 0, length, from.rmr_context, from.address()});
}

Octets atomic_frame(const Buffer& at, unsigned offset = 0) {
  return frame(Opcode::atomic_request, 1,
               AtomicRequest{.key = at.rmr_context, .offset = at.address() + offset, .operand = 1});
}

class Peer : public testing::Test {
 protected:
  /// Bytes that must break their own connection with this cause, and touch no memory.
  void expect_refused(const char* what, const Octets& bytes, Cause cause, bool crc = false) {
    SCOPED_TRACE(what);
    const MockedEndpoint victim(adapter, crc);
    victim.endpoint.recv(open);
    victim.peer.send(bytes);
    EXPECT_EQ(victim.peer.termination().cause, cause);
    EXPECT_TRUE(victim.peer.is_dropped());
    next_event(victim.endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
    next_completion(victim.endpoint.recv_evd,
                    cause == Cause::too_long ? DAT_DTO_ERR_LOCAL_LENGTH : DAT_DTO_ERR_FLUSHED);
    EXPECT_TRUE(std::ranges::all_of(memory, [](std::uint8_t byte) { return byte == 0; }));
    expect_bystander_works();
  }

  void expect_bystander_works() {
    bystander.endpoint.recv(spare);
    bystander.peer.send(send_frame(++bystander_messages));
    next_success(bystander.endpoint.recv_evd);
  }

  Buffer part(std::size_t index, unsigned rights, DAT_PZ_HANDLE pz = DAT_HANDLE_NULL) {
    return adapter.register_memory(memory.subspan(128 * index + 64, 64), rights, pz);
  }

  static constexpr unsigned every_right =
      support::Adapter::all_rights | unsigned{DAT_IB_MEM_PRIV_REMOTE_ATOMIC};

  support::Adapter adapter{"tcp"};
  support::Bytes memory = adapter.memory(1024);
  Buffer open = part(0, every_right);
  Buffer spare = adapter.buffer(64);
  MockedEndpoint bystander{adapter};
  std::uint32_t bystander_messages = 0;
};

TEST_F(Peer, MalformedFramesBreakOnlyTheirConnection) {
  const Octets send = send_frame();
  const Octets write = write_frame(open);
  expect_refused("no length", Octets(2), Cause::unspecified);
  expect_refused("shorter than its header", with_byte(send, 1, 17), Cause::unspecified);
  expect_refused("DDP version", with_byte(send, 2, 0x42), Cause::untagged_version);
  expect_refused("tagged DDP version", with_byte(write, 2, 0xc0), Cause::tagged_version);
  expect_refused("RDMAP version", with_byte(send, 3, 0x83), Cause::rdmap_version);
  expect_refused("opcode", with_byte(send, 3, 0x4c), Cause::unexpected_opcode);
  expect_refused("tagged send", with_byte(send, 2, 0xc1), Cause::unexpected_opcode);
  expect_refused("untagged write", with_byte(write, 2, 0x41), Cause::unexpected_opcode);
  expect_refused("queue", with_byte(send, 11, 1), Cause::invalid_queue);
  expect_refused("number", send_frame(2), Cause::invalid_number);
  expect_refused("offset", with_byte(send, 19, 8), Cause::invalid_offset);
  expect_refused("long send", send_frame(1, Octets(65, std::byte{1})), Cause::too_long);
  expect_refused("short read request", frame({.opcode = Opcode::read_request, .number = 1}, eight),
                 Cause::unspecified);
  expect_refused("split read request", with_byte(read_frame(open, 8), 2, 0x01), Cause::unspecified);
  expect_refused("read number", read_frame(open, 8, 0), Cause::invalid_number);
  expect_refused("atomic kind", with_byte(atomic_frame(open), 23, 1), Cause::unexpected_opcode);
  expect_refused("empty immediate", frame({.opcode = Opcode::immediate, .number = 1}),
                 Cause::unspecified);
  expect_refused("unasked read response", with_byte(write, 3, 0x42), Cause::unexpected_opcode);
  expect_refused("unasked atomic response", frame(Opcode::atomic_response, 1, AtomicResponse{}),
                 Cause::unexpected_opcode);
  expect_refused("no CRC", write, Cause::crc, true);
  expect_refused("flipped bit", with_byte(write_frame(open, 0, true), 17, 0x54), Cause::crc, true);
}

TEST_F(Peer, BadKeysRangesAndRightsTouchNothing) {
  const Buffer foreign = part(1, every_right, adapter.new_pz());
  const Buffer read_only = part(2, DAT_MEM_PRIV_READ_FLAG);
  const Buffer write_only = part(3, DAT_MEM_PRIV_WRITE_FLAG);
  const Buffer freed = part(4, every_right);
  support::must(dat_lmr_free(freed.lmr));

  expect_refused("write, stale key", write_frame(freed), Cause::tagged_invalid_key);
  expect_refused("write, other PZ", write_frame(foreign), Cause::tagged_foreign_key);
  expect_refused("write, before", write_frame(open, -1), Cause::tagged_bounds);
  expect_refused("write, beyond", write_frame(open, 57), Cause::tagged_bounds);
  expect_refused("write, wrapping", frame({.key = open.rmr_context, .offset = ~3ULL}, eight),
                 Cause::tagged_bounds);
  expect_refused("write, no right", write_frame(read_only), Cause::rights);
  expect_refused("read, stale key", read_frame(freed, 8), Cause::invalid_key);
  expect_refused("read, other PZ", read_frame(foreign, 8), Cause::foreign_key);
  expect_refused("read, beyond", read_frame(open, 65), Cause::bounds);
  expect_refused("read, no right", read_frame(write_only, 8), Cause::rights);
  expect_refused("atomic, beyond", atomic_frame(open, 64), Cause::bounds);
  expect_refused("atomic, no right", atomic_frame(write_only), Cause::rights);
  expect_refused("atomic, unaligned", atomic_frame(open, 4), Cause::stream_catastrophe);
  expect_refused("invalidating an LMR",
                 frame({.opcode = Opcode::send_invalidate, .key = open.rmr_context, .number = 1}),
                 Cause::cannot_invalidate);

  Octets reads;
  for (std::uint32_t number = 1; number <= 5; ++number) reads = reads + read_frame(open, 8, number);
  expect_refused("beyond the read depth", reads, Cause::no_buffer);
}

TEST_F(Peer, AResponseMustFitItsRead) {
  const std::vector<std::function<Octets(Header)>> responses{
      [](Header header) { return frame(header, Octets(9, std::byte{1})); },
      [](Header header) { return frame(header, Octets(7, std::byte{1})); },
      [](Header header) { return ++header.key, frame(header, eight); },
      [](Header header) { return ++header.offset, frame(header, eight); },
      [](Header) {
        return frame(Opcode::atomic_response, 1, AtomicResponse{1, 1});
      }};
  for (const auto& response : responses) {
    const MockedEndpoint victim(adapter);
    victim.endpoint.read(open.slice(0, 8), {.virtual_address = 1, .segment_length = 8});
    const auto asked = ReadRequest::decode(victim.peer.next_frame().value().payload.data());
    EXPECT_NE(asked.sink_key, open.rmr_context);
    victim.peer.send(response(
        {.opcode = Opcode::read_response, .key = asked.sink_key, .offset = asked.sink_offset}));
    next_completion(victim.endpoint.request_evd, DAT_DTO_ERR_BAD_RESPONSE);
    EXPECT_TRUE(open.is_zero());
  }
}

TEST_F(Peer, GoodReadsAreAnsweredBeforeABadOneIsRefused) {
  bystander.peer.send(read_frame(open, 8, 1) + read_frame(open, 65, 2));
  EXPECT_EQ(bystander.peer.next_frame().value().header.opcode, Opcode::read_response);
  EXPECT_EQ(bystander.peer.termination().culprit.value().number, 2U);
}

TEST_F(Peer, CrcIsUsedWhenEitherSideAsks) {
  const Setting setting("DAPL_TCP_CRC", "1");
  support::Adapter asking("tcp");
  for (support::Adapter* side : {&adapter, &asking}) {
    const MockedEndpoint link(*side, side == &adapter);
    const Buffer buffer = side->buffer(5001);
    link.endpoint.recv(buffer);
    link.peer.send(send_frame(1, Octets(5001, std::byte{7}), true));
    next_success(link.endpoint.recv_evd);
    link.endpoint.send(buffer);
    const auto echo = link.peer.next_frame().value();
    EXPECT_TRUE(echo.crc_valid);
    EXPECT_EQ(echo.payload, Octets(5001, std::byte{7}));
  }
}

TEST_F(Peer, OneThatDoesNotReadIsNotDeadAndHoldsUpNobody) {
  const Setting setting("DAPL_TCP_PEER_TIMEOUT", "2");
  support::Adapter impatient("tcp");
  const MockedEndpoint slow(impatient);
  const MockedEndpoint other(impatient);
  const Buffer large = impatient.buffer(48 << 20);
  slow.endpoint.send(large);
  other.endpoint.send(large.slice(0, 8));
  EXPECT_EQ(other.peer.next_frame().value().payload.size(), 8U);

  support::must_be_empty(slow.endpoint.connect_evd, 3200ms);
  support::must_be_empty(slow.endpoint.request_evd);
  std::size_t arrived = 0;
  while (arrived < large.size()) arrived += slow.peer.next_frame().value().payload.size();
  next_success(slow.endpoint.request_evd);
}

TEST_F(Peer, CompletedSendsSurviveAnAbruptEndWithUnreadInput) {
  const Buffer block = adapter.buffer(60'000);
  bystander.peer.send(send_frame());
  for (int count = 0; count < 8; ++count) bystander.endpoint.send(block);
  int completed = 0;
  while (completed < 8 && support::event_within(bystander.endpoint.request_evd, 100ms)) ++completed;
  ASSERT_GT(completed, 0);
  support::must(dat_ep_disconnect(bystander.endpoint.handle, DAT_CLOSE_ABRUPT_FLAG));
  bystander.peer.send(send_frame(2));

  for (int arrived = 0; arrived < completed;) {
    if (bystander.peer.next_frame().value().header.opcode == Opcode::send) ++arrived;
  }
}

TEST_F(Peer, MessagesSentBeforeACloseWaitForTheirReceives) {
  bystander.peer.send(send_frame(1) + send_frame(2));
  bystander.peer.close();
  support::must_be_empty(bystander.endpoint.connect_evd, 100ms);
  bystander.endpoint.recv(spare);
  bystander.endpoint.recv(spare);
  next_success(bystander.endpoint.recv_evd);
  next_success(bystander.endpoint.recv_evd);
  next_event(bystander.endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Peer, ATerminateBehindAMessageWithNoReceiveIsFound) {
  bystander.peer.send(send_frame() + frame({.opcode = Opcode::terminate, .number = 1}, Octets(4)));
  bystander.peer.close();
  next_event(bystander.endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  EXPECT_NE(std::strstr(support::last_failure(), "a failure of its own"), nullptr);
}

}  // namespace
}  // namespace tcp_test
