#include "test/support/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace support {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);

std::uint64_t pattern_word(std::uint64_t seed, std::size_t offset) {
  std::uint64_t word = (seed + 1) * 0x9e3779b97f4a7c15U + offset * 0xbf58476d1ce4e5b9U;
  word ^= word >> 29U;
  return word | 0x8080808080808080U;
}

}  // namespace

void fill(Bytes bytes, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + word_size <= bytes.size(); offset += word_size) {
    const std::uint64_t word = pattern_word(seed, offset);
    std::memcpy(&bytes[offset], &word, word_size);
  }
  const std::uint64_t last = pattern_word(seed, offset);
  if (offset < bytes.size()) std::memcpy(&bytes[offset], &last, bytes.size() - offset);
}

bool holds(std::span<const std::uint8_t> bytes, std::uint64_t seed) {
  std::size_t offset = 0;
  for (; offset + word_size <= bytes.size(); offset += word_size) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], word_size);
    if (word != pattern_word(seed, offset)) return false;
  }
  const std::uint64_t last = pattern_word(seed, offset);
  return offset == bytes.size() || std::memcmp(&bytes[offset], &last, bytes.size() - offset) == 0;
}

void Buffer::fill(std::uint64_t seed) const { support::fill(bytes, seed); }
bool Buffer::holds(std::uint64_t seed) const { return support::holds(bytes, seed); }

bool Buffer::is_zero() const {
  return std::all_of(bytes.begin(), bytes.end(), [](std::uint8_t byte) { return byte == 0; });
}

}  // namespace support
