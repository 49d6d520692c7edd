#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "dapl/ia/object.hpp"

namespace dapl {

/// Any worker may count.
using Count = std::atomic<std::uint64_t>;

/// An amount in use, and the most it has been.
struct Gauge {
  Count live = 0;
  Count peak = 0;

  void add(std::uint64_t amount) noexcept {
    const std::uint64_t now = live += amount;
    for (std::uint64_t most = peak; most < now && !peak.compare_exchange_weak(most, now);) {
    }
  }
};

/// The objects of one IA: their handles, their number and their lifetime. The home worker's lock
/// guards it.
class Inventory {
 public:
  struct Kind {
    List<Object> objects;
    Gauge count;
    std::uint64_t created = 0;
    std::uint64_t ceiling = 1 << 20;
  };

  explicit Inventory(const DAT_PROVIDER& table) noexcept : table_(table) {}

  Kind& operator[](DAT_HANDLE_TYPE type) noexcept { return kinds_[type]; }

  /// Throws Error at the ceiling.
  void require_room(DAT_HANDLE_TYPE type, const char* adapter_name) const;
  /// Gives the object its handle. Throws Error if handles have run out.
  void add(Object& object, DAT_HANDLE_TYPE type);
  void destroy(Object& object) noexcept;

  /// Makes every handle stale at once, so that no call gets in while the IA closes.
  void retract_handles() noexcept;
  /// Destroys everything but the IA, users before what they use.
  void destroy_all() noexcept;

 private:
  const DAT_PROVIDER& table_;
  std::array<Kind, DAT_HANDLE_TYPE_EXTENSION_BASE> kinds_;
  bool retracted_ = false;
};

/// Such as "EP".
const char* name_of(DAT_HANDLE_TYPE type) noexcept;
/// The subtype of DAT_INVALID_HANDLE for a call's first argument.
DAT_RETURN_SUBTYPE handle_error_of(DAT_HANDLE_TYPE type) noexcept;

}  // namespace dapl
