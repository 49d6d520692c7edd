#pragma once

#include <array>
#include <cstdint>

#include "dapl/ia/object.hpp"

namespace dapl {

/// An amount in use, and the most it has been.
struct Gauge {
  std::uint64_t live = 0;
  std::uint64_t peak = 0;

  void add(std::uint64_t amount) noexcept {
    live += amount;
    if (live > peak) peak = live;
  }
};

/// The objects of one IA: their handles, their number and their lifetime.
class Inventory {
 public:
  struct Kind {
    List<Object> objects;
    Gauge count;
    std::uint64_t created = 0;
    std::uint64_t ceiling = 1 << 20;
  };

  Inventory(const DAT_PROVIDER& table, Lock& lock) noexcept : table_(table), lock_(lock) {}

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
  Lock& lock_;
  std::array<Kind, DAT_HANDLE_TYPE_EXTENSION_BASE> kinds_;
  bool retracted_ = false;
};

/// Such as "EP".
const char* name_of(DAT_HANDLE_TYPE type) noexcept;
/// The subtype of DAT_INVALID_HANDLE for a call's first argument.
DAT_RETURN_SUBTYPE handle_error_of(DAT_HANDLE_TYPE type) noexcept;

}  // namespace dapl
