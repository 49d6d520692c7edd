#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>

#include "test/bench/team.hpp"

namespace dapple::bench {

using Bytes = std::span<std::byte>;
inline constexpr std::size_t word_size = sizeof(std::uint64_t);

/// Zeroed heap memory, aligned to a page as the other benchmarks' buffers are.
class HeapBuffer {
 public:
  explicit HeapBuffer(std::size_t size) : size_(size) {
    void* memory = nullptr;
    require(posix_memalign(&memory, 4096, size) == 0, "out of memory");
    data_.reset(static_cast<std::byte*>(memory));
    std::memset(memory, 0, size);
  }
  [[nodiscard]] Bytes bytes() const { return {data_.get(), size_}; }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };
  std::unique_ptr<std::byte, Free> data_;
  std::size_t size_;
};

inline std::uint64_t load_word(Bytes bytes, std::size_t offset) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data() + offset, word_size);
  return word;
}

inline void store_word(Bytes bytes, std::size_t offset, std::uint64_t word) {
  std::memcpy(bytes.data() + offset, &word, word_size);
}

/// A stamp is a message's number in its first and last words: cheap enough for a timed loop.
inline void stamp(Bytes message, std::uint64_t number) {
  store_word(message, 0, number);
  store_word(message, message.size() - word_size, number);
}

inline void check_stamp(Bytes message, std::uint64_t number) {
  require(
      load_word(message, 0) == number && load_word(message, message.size() - word_size) == number,
      "a message was lost, reordered or damaged");
}

/// What lies between the stamps.
inline Bytes interior(Bytes message) {
  if (message.size() <= 2 * word_size) return {};
  return message.subspan(word_size, message.size() - 2 * word_size);
}

/// How much of each message the two programs handle while the clock runs.
enum class Touch { stamps, every_byte };

/// The C library's routines write and read at the speed of memory, so they hide little.
template <Touch touch>
void write_message(Bytes message, std::uint64_t number) {
  if (touch == Touch::every_byte) {
    std::memset(message.data(), static_cast<unsigned char>(number), message.size());
  }
  stamp(message, number);
}

template <Touch touch>
void read_message(Bytes message, std::uint64_t number) {
  check_stamp(message, number);
  const Bytes rest = interior(message);
  if (touch == Touch::stamps || rest.empty()) return;
  require(rest[0] == static_cast<std::byte>(number) &&
              std::memcmp(rest.data(), rest.data() + 1, rest.size() - 1) == 0,
          "data arrived damaged");
}

/// Messages in flight when each has a buffer of its own: 4 MiB of them, but at least two.
/// It is a power of two.
inline std::size_t touched_window(std::size_t size) {
  return std::bit_floor(std::clamp<std::size_t>((4 << 20) / size, 2, window));
}

/// A pattern differs in every word, and from seed to seed.
inline std::uint64_t pattern_word(std::uint64_t seed, std::size_t offset) {
  return ((seed << 40) + offset + 1) * 0x9e3779b97f4a7c15;
}

inline void fill_pattern(Bytes bytes, std::uint64_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at += word_size) {
    store_word(bytes, at, pattern_word(seed, at));
  }
}

inline void check_pattern(Bytes bytes, std::uint64_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at += word_size) {
    require(load_word(bytes, at) == pattern_word(seed, at), "data arrived damaged");
  }
}

}  // namespace dapple::bench
