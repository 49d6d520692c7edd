#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace dapl::tcp {

/// The Castagnoli CRC of iSCSI and MPA, by the processor's instruction where it has one.
std::uint32_t crc32c(std::span<const std::byte> bytes) noexcept;

/// The same by table, on any processor.
std::uint32_t portable_crc32c(std::span<const std::byte> bytes) noexcept;

}  // namespace dapl::tcp
