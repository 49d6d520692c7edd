#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "dapl/provider/connection.hpp"

namespace dapl::verbs {

/// The bytes of one set-up message, or its private data. Neither set-up has longer ones.
class Payload {
 public:
  Payload() noexcept = default;
  explicit Payload(Bytes bytes) noexcept { append(bytes); }

  /// Drops what does not fit.
  void append(Bytes more) noexcept {
    more = more.first(std::min(more.size(), bytes_.size() - size_));
    std::ranges::copy(more, bytes_.data() + size_);
    size_ += more.size();
  }
  Bytes bytes() const noexcept { return {bytes_.data(), size_}; }

 private:
  std::array<std::byte, 255> bytes_{};
  std::size_t size_ = 0;
};

/// Whether a peer may name this queue pair as its own. Numbers 0 and 1 manage the fabric, and the
/// last of the 24 bits stands for multicast.
constexpr bool is_data_queue_number(std::uint32_t number) noexcept {
  return number >= 2 && number < 0xffffff;
}

}  // namespace dapl::verbs
