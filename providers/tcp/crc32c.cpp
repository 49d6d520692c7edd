#include "providers/tcp/crc32c.hpp"

#include <array>
#include <cstring>

namespace dapl::tcp {
namespace {

constexpr std::uint32_t reflected_polynomial = 0x82f63b78;

constexpr auto table = [] {
  std::array<std::uint32_t, 256> entries{};
  for (std::uint32_t index = 0; index < entries.size(); ++index) {
    std::uint32_t crc = index;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * reflected_polynomial);
    entries[index] = crc;
  }
  return entries;
}();

std::uint32_t extend(std::uint32_t crc, std::span<const std::byte> bytes) noexcept {
  for (const std::byte byte : bytes) {
    crc = (crc >> 8) ^ table[(crc ^ std::to_integer<std::uint32_t>(byte)) & 0xff];
  }
  return crc;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] std::uint32_t sse_crc32c(std::span<const std::byte> bytes) noexcept {
  std::uint64_t crc = ~0U;
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = __builtin_ia32_crc32di(crc, word);
  }
  return ~extend(static_cast<std::uint32_t>(crc), bytes);
}
#endif

}  // namespace

std::uint32_t portable_crc32c(std::span<const std::byte> bytes) noexcept {
  return ~extend(~0U, bytes);
}

std::uint32_t crc32c(std::span<const std::byte> bytes) noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return sse_crc32c(bytes);
#endif
  return portable_crc32c(bytes);
}

}  // namespace dapl::tcp
