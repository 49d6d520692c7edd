// Neither MPA nor the InfiniBand connection manager tells a consumer's dat_cr_reject from any other
// refusal. OpenFabrics uDAPL therefore puts four bytes ahead of the consumer's private data, and so
// does every provider that shares a wire with it.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

namespace dapl {

/// The versions of DAT and of the provider, 2.0 each.
inline constexpr std::array reject_mark{std::byte{2}, std::byte{0}, std::byte{2}, std::byte{0}};

/// The consumer's part of a reject's private data; empty if no consumer rejected the request.
constexpr std::optional<std::span<const std::byte>> after_reject_mark(
    std::span<const std::byte> data) noexcept {
  // InfiniBand pads every reject with zeros, and other releases send other version numbers.
  if (data.size() < reject_mark.size() || data.front() == std::byte{0}) return std::nullopt;
  return data.subspan(reject_mark.size());
}

}  // namespace dapl
