// Percentiles of any number of durations, in constant memory and time.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

namespace kdapltest {

/// Buckets widen with their values, so that a percentile is within 0.4% of the true one.
class Histogram {
 public:
  void add(std::chrono::nanoseconds duration) {
    const auto value = static_cast<uint64_t>(std::max<int64_t>(duration.count(), 0));
    const uint64_t shift = std::bit_width(value / (2 * steps));
    ++buckets_[shift * steps + (value >> shift)];
    ++count_;
    sum_ += value;
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }

  void merge(const Histogram& other) {
    for (size_t index = 0; index < buckets_.size(); ++index)
      buckets_[index] += other.buckets_[index];
    count_ += other.count_;
    sum_ += other.sum_;
    least_ = std::min(least_, other.least_);
    most_ = std::max(most_, other.most_);
  }

  [[nodiscard]] uint64_t count() const { return count_; }

  [[nodiscard]] double mean_us() const {
    return count_ == 0 ? 0 : microseconds(sum_) / static_cast<double>(count_);
  }

  /// By nearest rank. 0 and 100 give the exact extremes.
  [[nodiscard]] double percentile_us(double percent) const {
    if (count_ == 0) return 0;
    const auto rank = static_cast<uint64_t>(std::ceil(percent * static_cast<double>(count_) / 100));
    if (rank <= 1) return microseconds(least_);
    if (rank >= count_) return microseconds(most_);
    uint64_t index = 0;
    for (uint64_t seen = buckets_[0]; seen < rank; seen += buckets_[index]) ++index;
    const uint64_t shift = std::max<uint64_t>(index / steps, 1) - 1;
    const uint64_t middle = ((index - shift * steps) << shift) + (uint64_t{1} << shift) / 2;
    return microseconds(std::clamp(middle, least_, most_));
  }

 private:
  /// Buckets for each doubling.
  static constexpr uint64_t steps = 128;

  static double microseconds(uint64_t nanoseconds) {
    return static_cast<double>(nanoseconds) / 1000;
  }

  std::vector<uint64_t> buckets_ = std::vector<uint64_t>(57 * steps);
  uint64_t count_ = 0;
  uint64_t sum_ = 0;
  uint64_t least_ = UINT64_MAX;
  uint64_t most_ = 0;
};

}  // namespace kdapltest
