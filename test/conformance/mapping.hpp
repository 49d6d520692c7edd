#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "test/support/buffer.hpp"
#include "test/support/codes.hpp"

namespace conformance {

/// Anonymous memory with pages of its own. `flags` holds MAP_PRIVATE or MAP_SHARED.
class Mapping {
 public:
  Mapping(std::size_t size, int flags) : bytes_(map(nullptr, size, flags)) {}
  ~Mapping() { munmap(bytes_.data(), bytes_.size()); }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  [[nodiscard]] support::Bytes bytes() const { return bytes_; }

  /// Puts new pages at the same address, as munmap and a later mmap may.
  void replace() const { map(bytes_.data(), bytes_.size(), MAP_PRIVATE | MAP_FIXED); }

 private:
  static support::Bytes map(void* address, std::size_t size, int flags) {
    void* start = mmap(address, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw support::Failure("mmap failed");
    return {static_cast<std::uint8_t*>(start), size};
  }

  support::Bytes bytes_;
};

}  // namespace conformance
