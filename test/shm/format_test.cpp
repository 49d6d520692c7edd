// The two decoders, as pure functions.
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "providers/shm/cell.hpp"
#include "providers/shm/handshake.hpp"

namespace dapl::shm {
namespace {

std::vector<std::byte> request_with(std::size_t private_bytes) {
  const std::vector<std::byte> data(private_bytes, std::byte{0x5a});
  const Packet packet = encode({Greeting::Step::request, 3, 4, data});
  return {packet.bytes().begin(), packet.bytes().end()};
}

std::optional<GreetingFault> fault_of(Bytes packet) {
  const auto decoded = decode_greeting(packet);
  if (std::holds_alternative<Greeting>(decoded)) return std::nullopt;
  return std::get<GreetingFault>(decoded);
}

TEST(Handshake, HasTheDocumentedLayout) {
  const std::vector<std::byte> packet = request_with(1);
  const struct {
    std::array<char, 4> magic{'D', 'S', 'H', 'M'};
    std::uint16_t version = 2;
    std::uint8_t step = 1, pointer_size = sizeof(void*);
    std::uint32_t reads_in = 3, reads_out = 4, private_data_size = 1;
  } header;
  ASSERT_EQ(packet.size(), sizeof header + 1);
  EXPECT_EQ(std::memcmp(packet.data(), &header, sizeof header), 0);
}

TEST(Handshake, CarriesPrivateDataOfEveryLength) {
  for (std::size_t size = 0; size <= max_private_data; ++size) {
    const std::vector<std::byte> packet = request_with(size);
    const Greeting greeting = std::get<Greeting>(decode_greeting(packet));
    ASSERT_EQ(greeting.step, Greeting::Step::request);
    ASSERT_EQ(greeting.reads_in, 3U);
    ASSERT_EQ(greeting.reads_out, 4U);
    ASSERT_EQ(std::ranges::count(greeting.private_data, std::byte{0x5a}), std::ptrdiff_t(size));
  }
}

TEST(Handshake, RefusesAPacketOfTheWrongLength) {
  std::vector<std::byte> packet = request_with(8);
  for (std::size_t size = 0; size < packet.size(); ++size) {
    EXPECT_EQ(fault_of(Bytes(packet).first(size)), GreetingFault::malformed) << size;
  }
  packet.emplace_back();
  EXPECT_EQ(fault_of(packet), GreetingFault::malformed);
}

TEST(Handshake, TellsAnotherVersionFromGarbage) {
  const auto with_byte = [](std::size_t at, int value) {
    std::vector<std::byte> packet = request_with(0);
    packet[at] = static_cast<std::byte>(value);
    return fault_of(packet);
  };
  EXPECT_EQ(with_byte(0, 'X'), GreetingFault::malformed);
  EXPECT_EQ(with_byte(4, 9), GreetingFault::other_version);
  EXPECT_EQ(with_byte(6, 0), GreetingFault::malformed);
  EXPECT_EQ(with_byte(6, 5), GreetingFault::malformed);
  EXPECT_EQ(with_byte(7, 2), GreetingFault::other_version);
}

std::optional<Fragment> first_cell(Kind kind, std::uint8_t flags, std::uint32_t size,
                                   std::uint32_t length) {
  return decode(request_geometry, {}, {request_geometry.lap(0), kind, flags, size},
                {.length = length});
}

TEST(Cells, CarryAPayloadWhereItsSizeSays) {
  Position position;
  EXPECT_EQ(allot(request_geometry, position, 0, 56).store, Store::cell);
  EXPECT_EQ(allot(request_geometry, position, 0, 57).store, Store::small);
  EXPECT_EQ(first_cell(Kind::write, 0, 32, 32)->place.store, Store::cell);
  EXPECT_EQ(first_cell(Kind::write, 0, 33, 33)->place.store, Store::small);
  EXPECT_EQ(first_cell(Kind::write, 0, max_small, max_small)->place.store, Store::small);
  EXPECT_EQ(first_cell(Kind::write, 0, max_small + 1, max_small + 1)->place.store, Store::bulk);
  EXPECT_EQ(first_cell(Kind::write, Label::lent, 1 << 30, 1U << 31)->place.store, Store::cell);
}

TEST(Cells, ThatBreakARuleAreRefused) {
  EXPECT_FALSE(decode(request_geometry, {}, {2, Kind::send, 0, 8}, {.length = 8})) << "wrong lap";
  EXPECT_FALSE(first_cell(Kind::write, Label::bare, 8, 8)) << "only a send is bare";
  EXPECT_FALSE(first_cell(static_cast<Kind>(8), 0, 8, 8)) << "unknown kind";
  EXPECT_FALSE(first_cell(Kind::send, 8, 8, 8)) << "unknown flag";
  EXPECT_FALSE(first_cell(Kind::send, 0, 9, 8)) << "longer than its message";
  EXPECT_FALSE(first_cell(Kind::send, 0, 0, 100)) << "gets nowhere";
  EXPECT_FALSE(first_cell(Kind::send, 0, 90, 100)) << "splits the tail";
  EXPECT_FALSE(first_cell(Kind::send, Label::lent, 100, 100)) << "lends the tail";
  EXPECT_FALSE(first_cell(Kind::send, 0, max_fragment + 1, 1 << 20)) << "too large";
  EXPECT_FALSE(first_cell(Kind::read, 0, 8, 8)) << "a read carries nothing";
  EXPECT_FALSE(first_cell(Kind::fetch_add, 0, 8, 8)) << "an atomic has two operands";
}

TEST(Cells, AreBareOnlyAsAWholeSmallSend) {
  constexpr std::uint16_t lap = request_geometry.lap(0);
  const auto bare = [](Label label, std::uint32_t offset = 0) {
    return is_bare(request_geometry, {.offset = offset}, label);
  };
  EXPECT_TRUE(bare({lap, Kind::send, Label::bare | Label::solicited, max_bare}));
  EXPECT_FALSE(bare({lap, Kind::send, Label::bare, max_bare + 1}));
  EXPECT_FALSE(bare({2, Kind::send, Label::bare, 8})) << "wrong lap";
  EXPECT_FALSE(bare({lap, Kind::write, Label::bare, 8}));
  EXPECT_FALSE(bare({lap, Kind::send, Label::bare | Label::lent, 8}));
  EXPECT_FALSE(bare({lap, Kind::send, Label::bare, 8}, 50)) << "inside another message";
}

TEST(Cells, OfOneMessageMustAgree) {
  const ReaderState midway = after(*first_cell(Kind::write, 0, 50, 100));
  const auto second = [&](Kind kind, std::uint8_t flags, const Subject& subject) {
    return decode(request_geometry, midway, {request_geometry.lap(1), kind, flags, 50}, subject);
  };
  EXPECT_TRUE(second(Kind::write, 0, {.length = 100})->last());
  EXPECT_FALSE(second(Kind::send, 0, {.length = 100}));
  EXPECT_FALSE(second(Kind::send, Label::bare, {}));
  EXPECT_FALSE(second(Kind::write, 0, {.length = 200}));
  EXPECT_FALSE(second(Kind::write, 0, {.length = 100, .key = 1}));
}

TEST(Cells, LapsFollowOnWhenTheCountWraps) {
  for (const Geometry& geometry : {request_geometry, response_geometry}) {
    EXPECT_EQ(geometry.lap(0), geometry.cells);
    EXPECT_EQ(geometry.lap(0U - geometry.cells), 0);
  }
}

TEST(Cells, ThatAreAcceptedStayInBounds) {
  std::mt19937 random(4);
  const auto any_size = [&] {
    return static_cast<std::uint32_t>(random() >> (12 + random() % 20));
  };
  constexpr Geometry geometry = response_geometry;
  ReaderState state{.position = {0U - 1000, 0U - 4096, 0U - 4096}};
  int messages = 0;
  for (int round = 0; round < 100'000; ++round) {
    const bool fresh = state.offset == 0;
    const Subject subject = fresh ? Subject{.length = any_size()} : state.subject;
    const Label label{geometry.lap(state.position.cells),
                      fresh ? static_cast<Kind>(random() % 9) : state.kind,
                      static_cast<std::uint8_t>(random() % 8),
                      random() % 2 == 0 ? any_size() : subject.length - state.offset};
    const std::optional<Fragment> fragment = decode(geometry, state, label, subject);
    if (!fragment) continue;
    const std::array<std::uint64_t, 3> room{cell_body, geometry.small, geometry.bulk};
    const std::uint64_t carried = fragment->lent() ? 8 : label.size;
    ASSERT_LE(fragment->place.offset + carried, room.at(std::size_t(fragment->place.store)));
    ASSERT_LE(std::uint64_t{fragment->offset} + label.size, fragment->subject.length);
    messages += fragment->last() ? 1 : 0;
    state = after(*fragment);
  }
  EXPECT_GT(messages, 2000);
}

}  // namespace
}  // namespace dapl::shm
