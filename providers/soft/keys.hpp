// What an RDMA card's key table does, in software.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "dapl/provider/connection.hpp"
#include "dapl/provider/key_table.hpp"

namespace dapl::soft {

enum class Access : std::uint8_t { read, write, atomic };

/// Why a peer may not do what it asked.
enum class Denial : std::uint8_t { none, unknown_key, wrong_zone, bounds, rights, alignment };

/// A clause for ConnectionHost::ended.
const char* describe(Denial denial) noexcept;

/// Who asks. `connection` comes from Keys::new_connection_id and is never reused.
struct Requester {
  const Zone* zone;
  std::uint64_t connection;
};

/// A card refuses memory that it cannot pin. Nothing is pinned here, but the same mistake should
/// get the same answer rather than a crash at the first transfer. Throws Error.
void require_accessible(const RegionSpec& spec);

class Keys;

/// A region or a window. Its one key is both local and remote.
class Region : public dapl::Region {
 public:
  /// `only_for` is 0, or the one connection that may use and invalidate the key.
  Region(Keys& keys, const RegionSpec& spec, std::uint64_t only_for = 0);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() override;

  const RegionSpec& spec() const noexcept { return spec_; }

 private:
  friend class Keys;
  Keys& keys_;
  RegionSpec spec_;
  std::uint64_t only_for_;
};

/// Nothing that a check returns may be kept once the provider has returned to the core: the
/// consumer can then free the region. Check again on resuming.
class Keys {
 public:
  struct Grant {
    std::byte* data;
    Denial denial;

    explicit operator bool() const noexcept { return denial == Denial::none; }
  };

  /// The memory that a peer's key and address stand for. An empty access is always granted, as the
  /// RDMA standards ask.
  Grant check(const Requester& requester, Key key, std::uint64_t address, std::uint64_t length,
              Access access) const noexcept {
    if (length == 0) return {nullptr, Denial::none};
    const Region* region = table_.find(key);
    if (region == nullptr) return {nullptr, Denial::unknown_key};
    const RegionSpec& spec = region->spec_;
    if (spec.zone != requester.zone ||
        (region->only_for_ != 0 && region->only_for_ != requester.connection)) {
      return {nullptr, Denial::wrong_zone};
    }
    if (!allows(spec.rights, access)) return {nullptr, Denial::rights};
    const std::uint64_t offset =
        spec.zero_based ? address : address - reinterpret_cast<std::uintptr_t>(spec.address);
    if (offset > spec.length || length > spec.length - offset) return {nullptr, Denial::bounds};
    std::byte* data = spec.address + offset;
    if (access == Access::atomic && reinterpret_cast<std::uintptr_t>(data) % 8 != 0) {
      return {nullptr, Denial::alignment};
    }
    return {data, Denial::none};
  }

  /// Whether the regions of posted work still exist. If not, it fails with
  /// DAT_DTO_ERR_LOCAL_PROTECTION and its memory must not be touched.
  [[gnu::always_inline]] bool still_registered(const Work& work) const noexcept {
    const auto lives = [this](const Segment& segment) {
      return table_.find(segment.key) != nullptr;
    };
    if (work.segment_count == 1) [[likely]] {
      return lives(work.only_segment);
    }
    return std::ranges::all_of(work.segments(), lives);
  }

  /// Null for a key that is not live.
  Region* find(Key key) const noexcept { return table_.find(key); }

  /// Closes a window at its peer's request. Then complete the receive as a send_invalidate.
  Denial invalidate(const Requester& requester, Key key) noexcept;

  /// Counts the keys that have died. While it stands still, earlier checks hold.
  std::uint64_t revocations() const noexcept { return revocations_; }

  std::uint64_t new_connection_id() noexcept { return ++connections_; }

 private:
  friend class Region;

  static bool allows(const Rights& rights, Access access) noexcept {
    switch (access) {
      case Access::read: return rights.remote_read;
      case Access::write: return rights.remote_write;
      case Access::atomic: return rights.remote_atomic;
    }
    return false;
  }

  Key unused_random_key();

  KeyTable<Region> table_;
  std::array<Key, 64> random_{};
  std::size_t random_left_ = 0;
  std::uint64_t revocations_ = 0;
  /// Each worker makes connections under its own lock.
  std::atomic<std::uint64_t> connections_ = 0;
};

/// The old value of a word that Keys::check granted for Access::atomic.
inline std::uint64_t fetch_add(std::byte* word, std::uint64_t addend) noexcept {
  return __atomic_fetch_add(reinterpret_cast<std::uint64_t*>(word), addend, __ATOMIC_SEQ_CST);
}

inline std::uint64_t compare_swap(std::byte* word, std::uint64_t expected,
                                  std::uint64_t desired) noexcept {
  __atomic_compare_exchange_n(reinterpret_cast<std::uint64_t*>(word), &expected, desired, false,
                              __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return expected;
}

}  // namespace dapl::soft
