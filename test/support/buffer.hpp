// Registered memory, and patterns that show a misplaced byte.
#pragma once

#include <dat2/udat.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace support {

using Bytes = std::span<std::uint8_t>;

/// A view of registered memory. The Adapter that made it owns the memory and the LMR.
struct Buffer {
  Bytes bytes;
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT lmr_context = 0;
  DAT_RMR_CONTEXT rmr_context = 0;

  [[nodiscard]] Buffer slice(std::size_t offset, std::size_t length) const {
    return {bytes.subspan(offset, length), lmr, lmr_context, rmr_context};
  }
  [[nodiscard]] DAT_VADDR address() const { return reinterpret_cast<DAT_VADDR>(bytes.data()); }
  [[nodiscard]] DAT_SEG_LENGTH size() const { return static_cast<DAT_SEG_LENGTH>(bytes.size()); }
  [[nodiscard]] DAT_LMR_TRIPLET local() const { return {address(), size(), lmr_context}; }
  [[nodiscard]] DAT_RMR_TRIPLET remote() const { return {address(), size(), rmr_context}; }

  /// Writes the pattern of `seed`. It has no zero byte, so it differs from fresh memory throughout.
  void fill(std::uint64_t seed) const;
  [[nodiscard]] bool holds(std::uint64_t seed) const;
  [[nodiscard]] bool is_zero() const;
};

void fill(Bytes bytes, std::uint64_t seed);
bool holds(std::span<const std::uint8_t> bytes, std::uint64_t seed);

}  // namespace support
