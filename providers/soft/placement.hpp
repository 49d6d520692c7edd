// Copying into and out of the consumer's memory.
//
// Consumers spin on the last bytes of a message and then clear them, so those bytes must land after
// the rest, exactly once, and untorn. Neither memcpy nor the kernel promises that: memcpy may store
// out of order and store a byte twice. So the tail of every message goes through store_tail().
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "dapl/provider/connection.hpp"

namespace dapl::soft {

/// Long enough to hold the last 8 bytes and the last aligned word, wherever a message ends.
inline constexpr std::size_t tail_size = 16;

namespace detail {

template <class Word>
bool store_if_aligned(std::byte*& to, Bytes& from) noexcept {
  if (from.size() < sizeof(Word) || reinterpret_cast<std::uintptr_t>(to) % sizeof(Word) != 0) {
    return false;
  }
  Word word;
  std::memcpy(&word, from.data(), sizeof word);
  __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
  to += sizeof word;
  from = from.subspan(sizeof word);
  return true;
}

}  // namespace detail

/// Stores each byte once, in rising order, in the widest aligned words, after all earlier stores.
inline void store_tail(std::byte* to, Bytes from) noexcept {
  while (!from.empty()) {
    if (detail::store_if_aligned<std::uint64_t>(to, from)) continue;
    if (detail::store_if_aligned<std::uint32_t>(to, from)) continue;
    if (detail::store_if_aligned<std::uint16_t>(to, from)) continue;
    detail::store_if_aligned<std::uint8_t>(to, from);
  }
}

namespace detail {

[[gnu::always_inline]] inline void store_word(std::byte* aligned, const std::byte* from) noexcept {
  std::uint64_t value = 0;
  std::memcpy(&value, from, sizeof value);
  __atomic_store_n(reinterpret_cast<std::uint64_t*>(aligned), value, __ATOMIC_RELEASE);
}

[[gnu::noinline]] inline void place_any(std::byte* to, Bytes message) noexcept {
  constexpr std::size_t word = sizeof(std::uint64_t);
  // Where the message ends on a word, that word is all of the tail that matters.
  if (message.size() > word && (reinterpret_cast<std::uintptr_t>(to) + message.size()) % word == 0)
      [[likely]] {
    const std::size_t last = message.size() - word;
    std::memcpy(to, message.data(), last);
    return store_word(to + last, &message[last]);
  }
  const std::size_t body = message.size() - std::min(message.size(), tail_size);
  if (body != 0) std::memcpy(to, message.data(), body);
  store_tail(to + body, message.subspan(body));
}

}  // namespace detail

/// Copies a whole message to contiguous memory.
[[gnu::always_inline]] inline void place(std::byte* to, Bytes message) noexcept {
  constexpr std::size_t few_words = 32;
  constexpr std::size_t word = sizeof(std::uint64_t);
  if (message.size() - 1 >= few_words ||
      (reinterpret_cast<std::uintptr_t>(to) | message.size()) % word != 0) [[unlikely]] {
    return detail::place_any(to, message);
  }
  std::size_t at = 0;
  do {
    detail::store_word(to + at, &message[at]);
  } while ((at += word) != message.size());
}

/// A position in a list of segments. No call may go past the end of the list.
class Cursor {
 public:
  Cursor() noexcept = default;
  explicit Cursor(std::span<const Segment> segments) noexcept : segment_(segments.data()) {}

  /// Calls `visit(std::byte*, std::size_t)` for each contiguous piece, and moves past them.
  template <class Visit>
  void walk(std::size_t count, Visit&& visit) noexcept {
    while (count != 0) {
      const std::size_t piece = std::min<std::size_t>(count, segment_->length - offset_);
      visit(segment_->data() + offset_, piece);
      count -= piece;
      offset_ += static_cast<std::uint32_t>(piece);
      if (offset_ == segment_->length) {
        ++segment_;
        offset_ = 0;
      }
    }
  }

  void skip(std::size_t count) noexcept {
    walk(count, [](std::byte*, std::size_t) {});
  }

  void read(std::span<std::byte> to) noexcept {
    walk(to.size(), [out = to.data()](const std::byte* from, std::size_t count) mutable {
      std::memcpy(out, from, count);
      out += count;
    });
  }

  /// For bytes that are not the tail of their message.
  void write(Bytes from) noexcept {
    walk(from.size(), [in = from.data()](std::byte* to, std::size_t count) mutable {
      std::memcpy(to, in, count);
      in += count;
    });
  }

  /// For the end of a message: all of it, or at least its last `tail_size` bytes.
  void write_last(Bytes from) noexcept {
    const std::size_t body = from.size() - std::min(from.size(), tail_size);
    write(from.first(body));
    walk(from.size() - body, [in = from.data() + body](std::byte* to, std::size_t count) mutable {
      store_tail(to, {in, count});
      in += count;
    });
  }

  struct Described {
    std::size_t vectors = 0;
    std::size_t bytes = 0;
  };

  /// Describes as much of the next `count` bytes as `vectors` has room for, without moving.
  Described describe(std::size_t count, std::span<iovec> vectors) const noexcept {
    Described done;
    std::uint32_t offset = offset_;
    for (const Segment* at = segment_; done.bytes < count && done.vectors < vectors.size(); ++at) {
      const std::size_t piece = std::min<std::size_t>(count - done.bytes, at->length - offset);
      vectors[done.vectors++] = {at->data() + offset, piece};
      done.bytes += piece;
      offset = 0;
    }
    return done;
  }

 private:
  const Segment* segment_ = nullptr;
  std::uint32_t offset_ = 0;
};

}  // namespace dapl::soft
