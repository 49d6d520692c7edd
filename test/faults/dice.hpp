#pragma once

#include <cstdint>

namespace faults {

/// SplitMix64. Unlike the distributions of <random>, it gives the same run with every library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t value = state_ += 0x9e3779b97f4a7c15U;
    value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31U);
  }
  unsigned below(std::uint64_t bound) { return static_cast<unsigned>(next() % bound); }
  bool one_in(unsigned chances) { return below(chances) == 0; }
  /// From 1 to `most`, with small sizes about as likely as large ones.
  unsigned size(unsigned most) { return 1 + below(((most - 1) >> below(14)) + 1); }

 private:
  std::uint64_t state_;
};

}  // namespace faults
