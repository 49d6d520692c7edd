#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "providers/shm/layout.hpp"

namespace dapl::shm {

/// Tells a worker which of the connections that it is not polling have work, so that the cost of a
/// poll does not follow their number. It is one page, which all of the worker's peers map.
///
/// A peer only ever sets bits, and sets both of its own each time. One that is stopped or killed
/// half way therefore delays no other.
class alignas(page) ReadySet {
 public:
  /// Connections whose indices differ by a multiple of this share a bit.
  static constexpr std::uint32_t size = 64 * 64;

  // For the peers

  void mark(std::uint32_t index) noexcept {
    const std::uint32_t word = index % size / 64;
    words_[word].fetch_or(std::uint64_t{1} << index % 64);
    summary_.fetch_or(std::uint64_t{1} << word);
  }
  /// Whether nobody polls, so that it takes a doorbell to have a mark seen.
  bool asleep() const noexcept { return asleep_.load() != 0; }

  // For the worker

  /// Look at the marks once more after falling asleep.
  void set_asleep(bool asleep) noexcept { asleep_.store(asleep ? 1 : 0); }
  bool any() const noexcept { return summary_.load() != 0; }

  /// Clears the marks, and calls `visit` with the index of each.
  template <class Visit>
  void take(Visit visit) noexcept {
    for (std::uint64_t words = summary_.exchange(0); words != 0; words &= words - 1) {
      const auto word = static_cast<std::uint32_t>(std::countr_zero(words));
      for (std::uint64_t bits = words_[word].exchange(0); bits != 0; bits &= bits - 1) {
        visit(word * 64 + static_cast<std::uint32_t>(std::countr_zero(bits)));
      }
    }
  }

 private:
  alignas(line_pair) Word asleep_;
  alignas(line_pair) std::atomic<std::uint64_t> summary_;
  std::array<std::atomic<std::uint64_t>, 64> words_;
};

}  // namespace dapl::shm
