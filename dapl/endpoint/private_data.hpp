#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "dapl/provider/connection.hpp"

namespace dapl {

/// The private data that an endpoint's events point to: one piece, or one for each datagram peer.
class PrivateData {
 public:
  /// The copy's address is never null, so that it also names an empty piece.
  std::span<std::byte> keep(Bytes data) {
    // Consumers written for a device that pads private data read a little past what was sent.
    std::vector<std::byte> copy(std::max(data.size(), padded_size));
    std::ranges::copy(data, copy.begin());
    std::byte* const address = copy.data();
    pieces_.emplace(address, std::move(copy));
    return {address, data.size()};
  }

  bool holds(void* address) const noexcept { return pieces_.contains(address); }
  bool drop(void* address) noexcept { return pieces_.erase(address) != 0; }
  void clear() noexcept { pieces_.clear(); }

  static constexpr std::size_t padded_size = 64;

 private:
  std::map<void*, std::vector<std::byte>> pieces_;
};

}  // namespace dapl
