// The codec against bytes laid out from the RFCs, and two ends of a stream against each other.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string_view>

#include "providers/tcp/mpa.hpp"
#include "providers/tcp/response_delay.hpp"
#include "test/tcp/stream_end.hpp"

namespace tcp_test {
namespace {

using namespace dapl::tcp;
using dapl::Operation;
using Statuses = std::vector<dapl::Status>;
using State = ParsedStartupFrame::State;
using Stop = Inbound::Stop;

Octets hex(std::string_view digits) {
  Octets bytes;
  for (std::size_t at = 0; (at = digits.find_first_not_of(' ', at)) < digits.size(); at += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(std::string(digits.substr(at, 2)), {}, 16)));
  }
  return bytes;
}

Octets request_bytes(const std::string& rest) {
  return hex("4d504120494420526571204672616d65" + rest);
}
Octets reply_bytes(const std::string& rest) {
  return hex("4d504120494420526570204672616d65" + rest);
}

StartupFrame request_from(const Octets& bytes) {
  return parse_startup_frame(StartupFrame::Kind::request, bytes).startup;
}

void scramble(Octets& bytes, std::mt19937& random) {
  std::uint32_t state = random();
  for (std::byte *at = bytes.data(), *end = at + bytes.size(); at != end; ++at) {
    state = state * 1664525 + 1013904223;
    *at = static_cast<std::byte>(state >> 24 | 1);
  }
}

/// Moves bytes both ways until neither end has more.
void exchange(StreamEnd& one, StreamEnd& other) {
  for (bool moved = true; moved;) {
    const Octets there = one.write();
    other.read(there);
    const Octets back = other.write();
    one.read(back);
    moved = !there.empty() || !back.empty();
  }
}

TEST(Crc, MatchesTheVectorsOfRfc3720) {
  Octets rising(32);
  for (std::size_t at = 0; at < rising.size(); ++at) rising[at] = static_cast<std::byte>(at);
  const auto crc_field = [](Octets frame) {
    frame.resize(frame.size() + crc_size);
    set_crc(frame);
    return Octets(frame.end() - crc_size, frame.end());
  };
  EXPECT_EQ(crc_field(Octets(32)), hex("aa36918a"));
  EXPECT_EQ(crc_field(Octets(32, std::byte{0xff})), hex("43aba862"));
  EXPECT_EQ(crc_field(rising), hex("4e79dd46"));
}

TEST(Mpa, OffersPeerToPeerWithSendOrWrite) {
  EXPECT_EQ(make_request({3, 5}, true, hex("aabb")).encode(),
            request_bytes("50 02 0006 c003 8005 aabb"));
}

TEST(Mpa, AnswersEachKindOfRequestInKind) {
  const auto answer = [](const std::string& request, Depths own) {
    return make_acceptance(request_from(request_bytes(request)), own, false, hex("cc")).encode();
  };
  EXPECT_EQ(answer("00 01 0000", {4, 4}), reply_bytes("00 01 0001 cc"));
  EXPECT_EQ(answer("40 01 0000", {4, 4}), reply_bytes("40 01 0001 cc"));
  EXPECT_EQ(answer("10 02 0004 0002 0008", {4, 4}), reply_bytes("10 02 0005 0004 0002 cc"));
  EXPECT_EQ(answer("10 02 0004 c008 c008", {0, 4}), reply_bytes("10 02 0005 c001 0004 cc"));
  EXPECT_EQ(answer("10 02 0004 8008 c008", {0, 4}), reply_bytes("10 02 0005 8001 8004 cc"));
  EXPECT_EQ(answer("10 02 0004 8008 4008", {0, 4}), reply_bytes("10 02 0005 8001 4004 cc"));
  EXPECT_EQ(answer("10 02 0004 3fff 0002", {4, 4}), reply_bytes("10 02 0005 0004 3fff cc"));
  EXPECT_EQ(answer("10 02 0004 0002 3fff", {4, 4}), reply_bytes("10 02 0005 3fff 0002 cc"));
}

TEST(Mpa, RecognisesTheRequestThatSoftIwarpMakes) {
  const auto suspects = [](const std::string& request) {
    const StartupFrame reply =
        make_acceptance(request_from(request_bytes(request)), {4, 4}, false, {});
    return responder_terms(reply, {4, 4}).may_be_soft_iwarp;
  };
  EXPECT_TRUE(suspects("10 02 0004 0004 0004"));
  EXPECT_FALSE(suspects("10 02 0004 8004 4004"));
  EXPECT_FALSE(suspects("10 02 0004 3fff 3fff"));
  EXPECT_FALSE(suspects("00 01 0000"));
}

TEST(Mpa, MarksOnlyAConsumersRejection) {
  const Octets request = request_bytes("10 02 0004 0001 0001");
  EXPECT_EQ(encode_rejection(request_from(request), hex("ee")),
            reply_bytes("30 02 0009 00000000 02000200 ee"));
  EXPECT_EQ(encode_rejection(request_from(request), std::nullopt),
            reply_bytes("30 02 0004 00000000"));
}

TEST(Mpa, WaitsForAllOfAStartupFrameAndRefusesABadOne) {
  const Octets whole = request_bytes("10 02 0006 8003 8005 aabb");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_EQ(parse_startup_frame(StartupFrame::Kind::request, Bytes(whole).first(size)).state,
              State::partial);
  }
  EXPECT_EQ(parse_startup_frame(StartupFrame::Kind::request, whole).state, State::whole);
  for (const Octets& bad : {hex("474554"), reply_bytes("00 01 0000"), request_bytes("00 00 0000"),
                            request_bytes("00 03 0000"), request_bytes("00 01 0201"),
                            request_bytes("10 02 0003 000000")}) {
    EXPECT_EQ(parse_startup_frame(StartupFrame::Kind::request, bad).state, State::malformed);
  }
}

TEST(Frames, AreLaidOutAsTheRfcsSay) {
  StreamEnd end;
  auto& word = end.memory(8);
  auto& three = end.memory(3);
  three.bytes = hex("010203");
  const auto post = [&end](Operation operation, const StreamEnd::Memory& local) -> dapl::Work& {
    dapl::Work& work = end.post(operation, local);
    work.remote_key = 0x11223344;
    work.remote_address = 0x5566778899aabb00;
    return work;
  };
  post(Operation::send, three);
  EXPECT_EQ(end.write(), hex("0015 4143 00000000 00000000 00000001 00000000 010203 00 00000000"));
  post(Operation::send_invalidate, three).flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
  EXPECT_EQ(end.write(), hex("0015 4146 11223344 00000000 00000002 00000000 010203 00 00000000"));
  post(Operation::write_immediate, three).immediate = 0xcafef00d;
  EXPECT_EQ(end.write(),
            hex("0011 c140 11223344 5566778899aabb00 010203 00 00000000"
                "001a 4148 00000000 00000000 00000003 00000000 cafef00d00000000 00000000"
                "002e 4141 00000000 00000001 00000001 00000000"
                "00000100 0000000000000000 00000000 00000001 0000000000000000 00000000"));
  post(Operation::compare_swap, word).atomic = {.add_or_compare = 7, .swap = 9};
  EXPECT_EQ(end.write(), hex("0046 414a 00000000 00000001 00000002 00000000"
                             "00000002 00000002 11223344 5566778899aabb00"
                             "0000000000000009 ffffffffffffffff"
                             "0000000000000007 ffffffffffffffff 00000000"));
  post(Operation::read, three);
  EXPECT_EQ(end.write(), hex("002e 4141 00000000 00000001 00000003 00000000"
                             "00000100 0000000000000000 00000003 11223344 5566778899aabb00"
                             "00000000"));
}

TEST(ResponseDelay, HoldsResponsesOnlyWhileRequestsFollowThem) {
  ResponseDelay delay;
  for (int count = 0; count < 10; ++count) EXPECT_FALSE(delay.on_input(true));
  const auto ping_pong = [&delay] {
    const bool held = delay.on_input(true);
    delay.on_request();
    return held;
  };
  for (int count = 0; count < 2; ++count) EXPECT_FALSE(ping_pong());
  EXPECT_TRUE(ping_pong());
  EXPECT_FALSE(delay.on_input(false));
  delay.on_timeout();
  for (int count = 0; count < 100; ++count) EXPECT_FALSE(ping_pong());
}

TEST(Atomics, HonourTheirMasks) {
  const AtomicRequest add{.kind = AtomicRequest::Kind::fetch_add,
                          .operand = 0x0000000100000001,
                          .operand_mask = 0x8000000080000000};
  EXPECT_EQ(add.result(0x00000005ffffffff), 0x0000000600000000U);
  const AtomicRequest swap{.kind = AtomicRequest::Kind::compare_swap,
                           .operand = 0xaaaa,
                           .operand_mask = 0xff00,
                           .compare = 0x9934,
                           .compare_mask = 0x00ff};
  EXPECT_EQ(swap.result(0x1234), 0xaa34U);
  EXPECT_EQ(swap.result(0x1235), 0x1235U);
}

TEST(Stream, CarriesEverythingHoweverTheSocketCutsIt) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Terms terms{.crc = seed % 2 == 0,
                      .depths = {2, 2},
                      .wire_reads_out = 2,
                      .may_be_dapple = seed % 3 != 0};
    const std::uint32_t payload_limit = seed % 4 < 2 ? max_payload : 128 + random() % 3000;
    std::array<StreamEnd, 2> ends{StreamEnd(terms, payload_limit), StreamEnd(terms, payload_limit)};

    std::vector<std::pair<const Octets*, const Octets*>> copies;
    for (int count = 0; count < 24; ++count) {
      StreamEnd& near = ends[count % 2];
      StreamEnd& far = ends[1 - count % 2];
      const std::array<std::size_t, 4> sizes{random() % 40, random() % 5000,
                                             payload_limit + random() % 20, random() % 150'000};
      auto& local = near.memory(sizes[random() % sizes.size()]);
      auto& remote = far.memory(local.bytes.size());
      const Operation operation = std::array{Operation::send, Operation::write, Operation::read,
                                             Operation::write_immediate}[random() % 4];
      scramble((operation == Operation::read ? remote : local).bytes, random);
      near.post(operation, local, remote, 1 + random() % 9);
      if (operation == Operation::send || operation == Operation::write_immediate) {
        far.post(Operation::receive, remote, 1 + random() % 9);
      }
      copies.emplace_back(&local.bytes, &remote.bytes);
    }

    for (int turn = 0; ends[0].outbound.pending() || ends[1].outbound.pending(); ++turn) {
      const Octets bytes = ends[turn % 2].write(random() % (random() % 2 == 0 ? 50 : 100'000));
      ASSERT_EQ(ends[1 - turn % 2].read(bytes), Stop::need_input);
    }
    for (const StreamEnd& end : ends) {
      EXPECT_EQ(end.completed, Statuses(12, DAT_DTO_SUCCESS));
      EXPECT_TRUE(end.receives().empty());
    }
    for (const auto& [local, remote] : copies) EXPECT_TRUE(*local == *remote);
  }
}

TEST(Stream, HoldsBackTheTailAndTheCompletionUntilTheLastByte) {
  for (const std::size_t size : {8, 129, 300}) {
    StreamEnd sender({}, 128);
    StreamEnd receiver;
    auto& source = sender.memory(size);
    std::ranges::fill(source.bytes, std::byte{1});
    auto& sink = receiver.memory(size);
    sender.post(Operation::send, source);
    receiver.post(Operation::receive, sink);
    while (sender.outbound.pending()) {
      ASSERT_TRUE(sender.completed.empty());
      ASSERT_EQ(Octets(sink.bytes.end() - 8, sink.bytes.end()), Octets(8));
      receiver.read(sender.write(1));
    }
    EXPECT_EQ(sink.bytes, source.bytes);
    EXPECT_EQ(sender.completed.size(), 1U);
  }
}

TEST(Stream, AReadSeesEarlierWritesAndNoLaterOnes) {
  StreamEnd near;
  StreamEnd far;
  auto& target = far.memory(200'000);
  auto& before = near.memory(200'000);
  auto& after = near.memory(200'000);
  auto& seen = near.memory(200'000);
  std::ranges::fill(before.bytes, std::byte{1});
  std::ranges::fill(after.bytes, std::byte{2});
  near.post(Operation::write, before, target);
  near.post(Operation::read, seen, target);
  near.post(Operation::write, after, target);
  exchange(near, far);
  EXPECT_TRUE(seen.bytes == before.bytes);
  EXPECT_TRUE(target.bytes == after.bytes);
}

TEST(Stream, OnlyAFencedSendWaitsForARead) {
  for (const bool fenced : {false, true}) {
    StreamEnd near;
    StreamEnd far;
    far.post(Operation::receive, far.memory(8));
    near.post(Operation::read, near.memory(8), far.memory(8));
    near.post(Operation::send, near.memory(8)).flags =
        fenced ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0;
    far.read(near.write());
    EXPECT_EQ(far.received.size(), fenced ? 0U : 1U);
    EXPECT_TRUE(near.completed.empty());
    exchange(near, far);
    EXPECT_EQ(near.completed, Statuses(2, DAT_DTO_SUCCESS));
  }
}

TEST(Stream, AWriteWaitsBehindASendWithNoReceive) {
  StreamEnd near;
  StreamEnd far;
  auto& source = near.memory(8);
  source.bytes[0] = std::byte{1};
  auto& target = far.memory(8);
  near.post(Operation::send, source);
  near.post(Operation::write, source, target);
  EXPECT_EQ(far.read(near.write()), Stop::stalled);
  EXPECT_EQ(target.bytes, Octets(8));
  far.post(Operation::receive, far.memory(8));
  EXPECT_EQ(far.read(), Stop::need_input);
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST(Stream, ATerminateFailsTheRequestAtFault) {
  struct Case {
    Operation operation;
    dapl::Status status;
  };
  for (const auto [operation, status] : {Case{Operation::read, DAT_DTO_ERR_REMOTE_ACCESS},
                                         Case{Operation::write, DAT_DTO_ERR_REMOTE_ACCESS},
                                         Case{Operation::fetch_add, DAT_DTO_ERR_REMOTE_ACCESS},
                                         Case{Operation::send, DAT_DTO_ERR_REMOTE_RESPONDER}}) {
    StreamEnd near;
    StreamEnd far;
    far.post(Operation::receive, far.memory(4));
    near.post(Operation::read, near.memory(8), far.memory(8));
    near.post(operation, near.memory(8), far.memory(8, {.local_write = true}));
    near.post(Operation::send, near.memory(1));
    EXPECT_EQ(far.read(near.write()), Stop::terminated);
    EXPECT_EQ(near.read(far.final_output()), Stop::terminated);
    EXPECT_EQ(near.completed, (Statuses{DAT_DTO_ERR_FLUSHED, status}));
  }
}

TEST(Stream, ATerminateBlamesTheWriteThatWasTooLongAndNotAnEarlierOne) {
  StreamEnd near;
  StreamEnd far;
  auto& target = far.memory(8);
  near.post(Operation::write, near.memory(8), target);
  near.post(Operation::write, near.memory(9), target);
  EXPECT_EQ(far.read(near.write()), Stop::terminated);
  near.read(far.final_output());
  EXPECT_EQ(near.completed, (Statuses{DAT_DTO_SUCCESS, DAT_DTO_ERR_REMOTE_ACCESS}));
}

TEST(Stream, ATerminateFindsAReadThatFollowsAConfirmation) {
  StreamEnd near;
  StreamEnd far;
  near.post(Operation::write, near.memory(8), far.memory(8));
  far.read(near.write());
  near.post(Operation::read, near.memory(9), far.memory(8));
  EXPECT_EQ(far.read(near.write()), Stop::terminated);
  near.read(far.final_output());
  EXPECT_EQ(near.completed, (Statuses{DAT_DTO_SUCCESS, DAT_DTO_ERR_REMOTE_ACCESS}));
}

constexpr Terms between_dapple_ends{.depths = {1, 1}, .wire_reads_out = 1, .may_be_dapple = true};

TEST(Stream, FramesFitATcpSegmentUnlessThePeerIsDapple) {
  StreamEnd to_card;
  to_card.outbound.fit_frames_to(1448);
  to_card.post(Operation::send, to_card.memory(20000));
  EXPECT_EQ(frame_size(to_card.write().data()), 1448U);

  StreamEnd near(between_dapple_ends);
  StreamEnd far(between_dapple_ends);
  near.outbound.fit_frames_to(1448);
  exchange(near, far);
  near.post(Operation::send, near.memory(20000));
  EXPECT_GT(frame_size(near.write().data()), 20000U);
}

TEST(Stream, OneEmptyReadConfirmsABatchAndLeavesTheReadDepthFree) {
  StreamEnd near(between_dapple_ends);
  StreamEnd far(between_dapple_ends);
  exchange(near, far);
  for (int count = 0; count < 10; ++count)
    near.post(Operation::write, near.memory(8), far.memory(8));
  const Octets batch = near.write();
  constexpr std::size_t write_size = 28;
  constexpr std::size_t read_size = 52;
  EXPECT_EQ(batch.size(), 10 * write_size + read_size);
  near.post(Operation::read, near.memory(8), far.memory(8));
  const Octets read = near.write();
  EXPECT_EQ(read.size(), read_size);
  far.read(batch);
  far.read(read);
  EXPECT_TRUE(near.completed.empty());
  exchange(near, far);
  EXPECT_EQ(near.completed, Statuses(11, DAT_DTO_SUCCESS));
}

TEST(Stream, AWriteCompletesAlthoughTheSendAfterItHasNoReceive) {
  StreamEnd near(between_dapple_ends);
  StreamEnd far(between_dapple_ends);
  near.post(Operation::write, near.memory(8), far.memory(8));
  near.post(Operation::send, near.memory(8));
  near.post(Operation::write, near.memory(8), far.memory(8));
  exchange(near, far);
  EXPECT_EQ(near.completed, Statuses(2, DAT_DTO_SUCCESS));
}

TEST(Stream, AnEmptyWriteIsNeverTakenForANotice) {
  StreamEnd near(between_dapple_ends);
  StreamEnd far(between_dapple_ends);
  exchange(near, far);
  near.post(Operation::write, near.memory(0)).remote_key = header_of(Notice::disconnect).key;
  EXPECT_EQ(far.read(near.write()), Stop::need_input);
}

TEST(Stream, MemoryFreedInMidMessageIsLeftAlone) {
  enum class Freed { write_source, write_target, read_source, read_sink };
  for (const Freed freed :
       {Freed::write_source, Freed::write_target, Freed::read_source, Freed::read_sink}) {
    const bool reads = freed == Freed::read_source || freed == Freed::read_sink;
    const bool local = freed == Freed::write_source || freed == Freed::read_sink;
    StreamEnd near;
    StreamEnd far;
    auto& here = near.memory(200'000);
    auto& there = far.memory(200'000);
    std::ranges::fill((reads ? there : here).bytes, std::byte{1});
    near.post(reads ? Operation::read : Operation::write, here, there);
    far.read(near.write(1000));
    near.read(far.write(1000));

    (local ? here : there).region.reset();
    exchange(near, far);
    EXPECT_TRUE((local ? near : far).ending);
    EXPECT_LE(std::ranges::count((reads ? here : there).bytes, std::byte{1}),
              freed == Freed::write_target || freed == Freed::read_sink ? 1000 : max_payload);
    if (local) {
      EXPECT_EQ(near.completed, Statuses{DAT_DTO_ERR_LOCAL_PROTECTION});
    }
  }
}

TEST(Stream, AReadWithoutDepthFailsInItsTurn) {
  StreamEnd near({.depths = {0, 0}, .wire_reads_out = 1});
  StreamEnd far({.depths = {0, 0}});
  near.post(Operation::write, near.memory(8), far.memory(8));
  near.post(Operation::read, near.memory(8), far.memory(8));
  exchange(near, far);
  EXPECT_EQ(near.completed, (Statuses{DAT_DTO_SUCCESS, DAT_DTO_ERR_REMOTE_RESPONDER}));
}

}  // namespace
}  // namespace tcp_test
