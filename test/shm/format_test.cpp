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
  const Packet packet = encode({Handshake::Step::request, 3, 4, data});
  return {packet.bytes().begin(), packet.bytes().end()};
}

std::optional<HandshakeFault> fault_of(Bytes packet) {
  const auto decoded = decode_handshake(packet);
  if (std::holds_alternative<Handshake>(decoded)) return std::nullopt;
  return std::get<HandshakeFault>(decoded);
}

TEST(Handshakes, HasTheDocumentedLayout) {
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

TEST(Handshakes, CarriesPrivateDataOfEveryLength) {
  for (std::size_t size = 0; size <= max_private_data; ++size) {
    const std::vector<std::byte> packet = request_with(size);
    const Handshake handshake = std::get<Handshake>(decode_handshake(packet));
    ASSERT_EQ(handshake.step, Handshake::Step::request);
    ASSERT_EQ(handshake.reads_in, 3U);
    ASSERT_EQ(handshake.reads_out, 4U);
    ASSERT_EQ(std::ranges::count(handshake.private_data, std::byte{0x5a}), std::ptrdiff_t(size));
  }
}

TEST(Handshakes, RefusesAPacketOfTheWrongLength) {
  std::vector<std::byte> packet = request_with(8);
  for (std::size_t size = 0; size < packet.size(); ++size) {
    EXPECT_EQ(fault_of(Bytes(packet).first(size)), HandshakeFault::malformed) << size;
  }
  packet.emplace_back();
  EXPECT_EQ(fault_of(packet), HandshakeFault::malformed);
}

TEST(Handshakes, TellsAnotherVersionFromGarbage) {
  const auto with_byte = [](std::size_t at, int value) {
    std::vector<std::byte> packet = request_with(0);
    packet[at] = static_cast<std::byte>(value);
    return fault_of(packet);
  };
  EXPECT_EQ(with_byte(0, 'X'), HandshakeFault::malformed);
  EXPECT_EQ(with_byte(4, 9), HandshakeFault::other_version);
  EXPECT_EQ(with_byte(6, 0), HandshakeFault::malformed);
  EXPECT_EQ(with_byte(6, 6), HandshakeFault::malformed);
  EXPECT_EQ(with_byte(7, 2), HandshakeFault::other_version);
}

std::optional<Fragment> first_cell(Kind kind, std::uint8_t flags, std::uint32_t size,
                                   std::uint32_t length) {
  return decode(request_geometry, {}, {lap_of(0), kind, flags, size}, {.length = length});
}

TEST(Cells, CarryAPayloadWhereItsSizeSays) {
  Position position;
  EXPECT_EQ(allot(request_geometry, position, 0, 56).store, Store::cell);
  EXPECT_EQ(allot(request_geometry, position, 0, 57).store, Store::small);
  EXPECT_EQ(first_cell(Kind::write, 0, 32, 32)->place.store, Store::cell);
  EXPECT_EQ(first_cell(Kind::write, 0, 33, 33)->place.store, Store::small);
  EXPECT_EQ(first_cell(Kind::write, 0, max_small, max_small)->place.store, Store::small);
  EXPECT_EQ(first_cell(Kind::write, 0, max_small + 1, max_small + 1)->place.store, Store::bulk);
  EXPECT_EQ(first_cell(Kind::write, CellHeader::zero_copy, 1 << 30, 1U << 31)->place.store,
            Store::cell);
}

TEST(Cells, ThatBreakARuleAreRefused) {
  EXPECT_FALSE(decode(request_geometry, {}, {2, Kind::send, 0, 8}, {.length = 8})) << "wrong lap";
  EXPECT_FALSE(first_cell(Kind::write, CellHeader::short_form, 8, 8))
      << "a short message is no fragment";
  EXPECT_FALSE(first_cell(static_cast<Kind>(8), 0, 8, 8)) << "unknown kind";
  EXPECT_FALSE(first_cell(Kind::send, 8, 8, 8)) << "unknown flag";
  EXPECT_FALSE(first_cell(Kind::send, 0, 9, 8)) << "longer than its message";
  EXPECT_FALSE(first_cell(Kind::send, 0, 0, 100)) << "gets nowhere";
  EXPECT_FALSE(first_cell(Kind::send, 0, 90, 100)) << "splits the tail";
  EXPECT_FALSE(first_cell(Kind::send, CellHeader::zero_copy, 100, 100))
      << "leaves the tail in place";
  EXPECT_FALSE(first_cell(Kind::send, 0, max_fragment + 1, 1 << 20)) << "too large";
  EXPECT_FALSE(first_cell(Kind::read, 0, 8, 8)) << "a read carries nothing";
  EXPECT_FALSE(first_cell(Kind::fetch_add, 0, 8, 8)) << "an atomic has two operands";
}

TEST(Cells, HaveAShortMessagesSizeOnlyIfAllElseMatches) {
  constexpr std::uint16_t lap = lap_of(0);
  const auto short_send = [](CellHeader cell) {
    return cell.size_beside({lap, Kind::send, CellHeader::short_form, 0}) <= max_short;
  };
  EXPECT_TRUE(short_send({lap, Kind::send, CellHeader::short_form, max_short}));
  EXPECT_FALSE(short_send({lap, Kind::send, CellHeader::short_form, max_short + 1}));
  EXPECT_FALSE(short_send({2, Kind::send, CellHeader::short_form, 8})) << "wrong lap";
  EXPECT_FALSE(short_send({lap, Kind::write, CellHeader::short_form, 8}));
  EXPECT_FALSE(short_send({lap, Kind::send, CellHeader::short_form | CellHeader::zero_copy, 8}));
}

TEST(Cells, OfOneMessageMustAgree) {
  const ReaderState midway = after(*first_cell(Kind::write, 0, 50, 100));
  const auto second = [&](Kind kind, std::uint8_t flags, const MessageHeader& message) {
    return decode(request_geometry, midway, {lap_of(1), kind, flags, 50}, message);
  };
  EXPECT_TRUE(second(Kind::write, 0, {.length = 100})->last());
  EXPECT_FALSE(second(Kind::send, 0, {.length = 100}));
  EXPECT_FALSE(second(Kind::send, CellHeader::short_form, {}));
  EXPECT_FALSE(second(Kind::write, 0, {.length = 200}));
  EXPECT_FALSE(second(Kind::write, 0, {.length = 100, .key = 1}));
}

TEST(Cells, LapsFollowOnWhenTheCountWraps) {
  EXPECT_EQ(lap_of(0), cell_count);
  EXPECT_EQ(lap_of(0U - cell_count), 0);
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
    const MessageHeader message = fresh ? MessageHeader{.length = any_size()} : state.message;
    const CellHeader cell{lap_of(state.position.cells),
                          fresh ? static_cast<Kind>(random() % 9) : state.kind,
                          static_cast<std::uint8_t>(random() % 8),
                          random() % 2 == 0 ? any_size() : message.length - state.offset};
    const std::optional<Fragment> fragment = decode(geometry, state, cell, message);
    if (!fragment) continue;
    const std::array<std::uint64_t, 3> room{cell_body, geometry.small, geometry.bulk};
    const std::uint64_t carried = fragment->zero_copy() ? 8 : cell.size();
    ASSERT_LE(fragment->place.offset + carried, room.at(std::size_t(fragment->place.store)));
    ASSERT_LE(std::uint64_t{fragment->offset} + cell.size(), fragment->message.length);
    messages += fragment->last() ? 1 : 0;
    state = after(*fragment);
  }
  EXPECT_GT(messages, 2000);
}

}  // namespace
}  // namespace dapl::shm
