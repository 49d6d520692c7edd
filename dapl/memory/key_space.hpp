// From the consumer's triplets to checked segments.
#pragma once

#include <dat2/udat.h>

#include <array>
#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <span>

#include "dapl/ia/object.hpp"
#include "dapl/provider/error.hpp"
#include "dapl/provider/key_table.hpp"
#include "dapl/provider/work.hpp"

namespace dapl {

class Binding;
class Lmr;
class Pz;

enum class Direction : std::uint8_t { source, sink };

/// The addresses that a local key covers.
struct Bounds {
  /// The first address as the consumer writes it: 0 if zero-based.
  std::uint64_t start;
  std::uint64_t length;
  /// The first address in this process.
  std::uint64_t base;

  bool contains(std::uint64_t address, std::uint64_t count) const noexcept {
    std::uint64_t end = 0;
    return !__builtin_add_overflow(address - start, count, &end) && end <= length;
  }
  std::uint64_t translate(std::uint64_t address) const noexcept { return address - start + base; }
};

/// What a local key stands for.
struct Extent : Bounds {
  /// Null if it serves every PZ.
  const Pz* pz;
  bool writable;
  bool remotely_writable;
  Lmr* lmr;

  bool serves(const Pz* zone) const noexcept { return pz == nullptr || pz == zone; }
};

/// The key that a queue used last. Most posts name it again, and then need no look-up. It holds for
/// one PZ and one Direction.
struct RecentKey {
  Key key = 0;
  /// It is good while KeySpace's is the same.
  std::uint64_t generation = 0;
  Bounds bounds{};
};

/// A list of segments as the consumer passed it, unchecked.
struct Scatter {
  DAT_COUNT count;
  const DAT_LMR_TRIPLET* triplets;
};

/// Marks work that took the short path: a send, receive, write or read of one segment, whose only
/// other flag can be DAT_COMPLETION_SUPPRESS_FLAG.
inline constexpr std::uint8_t short_path_flag = 0x80;

/// Fills in all of such work but its address, which KeySpace::resolve_one gives.
[[gnu::always_inline]] inline void fill_short(Work& work, Operation operation,
                                              const DAT_LMR_TRIPLET& triplet, DAT_DTO_COOKIE cookie,
                                              std::uint32_t flags) noexcept {
  const Segment segment{0, triplet.segment_length, triplet.lmr_context};
  work.cookie = cookie.as_64;
  work.length = segment.length;
  work.segment_count = 1;
  work.operation = operation;
  work.flags = static_cast<std::uint8_t>(flags | short_path_flag);
  work.only_segment.length = segment.length;
  work.only_segment.key = segment.key;
}

/// Throws Error if the key is in use.
template <class T>
void enter(KeyTable<T>& table, Key key, T& value) {
  if (table.find(key) != nullptr) {
    throw Error(dat::error(DAT_INTERNAL_ERROR), "the provider gave out the key %#x twice", key);
  }
  table.insert(key, value);
}

/// The keys of one IA, and the storage of segment lists that are too long for their Work. The
/// keys change only while the locks of all workers are held.
class KeySpace {
 public:
  KeySpace();

  /// Throws Error, with nothing changed.
  void add(const Region& region, Extent& extent);
  void remove(const Region& region, const Extent& extent) noexcept;
  const Extent* find(Key local_key) const noexcept { return extents_.find(local_key); }
  const Extent* find_remote_sink(Key remote_key) const noexcept {
    return remote_sinks_.find(remote_key);
  }
  KeyTable<Binding>& bindings() noexcept { return bindings_; }

  /// The non-empty segments of a list, checked.
  struct Resolved {
    std::array<Segment, max_rdma_segments> segments;
    std::size_t count = 0;
    std::uint64_t length = 0;

    void truncate(std::uint64_t new_length) noexcept;
  };

  /// The short path's resolve(), for one segment, whose address in this process it gives. False,
  /// with nothing said, if it is in any doubt.
  [[gnu::always_inline]] bool resolve_one(const DAT_LMR_TRIPLET& triplet, const Ref<Pz>& pz,
                                          Direction direction, RecentKey& recent,
                                          std::uint64_t& address) const noexcept {
    if (triplet.lmr_context != recent.key || recent.generation != generation_) [[unlikely]] {
      // In this order it takes the fewest registers, which every post would have to save.
      recent.generation = 0;
      const Extent* extent = extents_.find(recent.key = triplet.lmr_context);
      if (extent == nullptr || extent->pz != pz.get() ||
          (direction == Direction::sink && !extent->writable)) {
        return false;
      }
      recent.generation = generation_;
      recent.bounds = *extent;
    }
    address = recent.bounds.translate(triplet.virtual_address);
    return recent.bounds.contains(triplet.virtual_address, triplet.segment_length);
  }

  /// Errors are numbered as for dat_ep_post_send. `limit_name` is the attribute that set the limit.
  DAT_RETURN resolve(const char* label, Scatter scatter, DAT_COUNT limit, const char* limit_name,
                     const Pz* pz, Direction direction, Resolved& resolved) const noexcept;

  /// For Capabilities::read_sinks_need_remote_write.
  DAT_RETURN check_remotely_writable(const char* label, const Resolved& sink) const noexcept;

  /// Whether every segment of posted work has a key that `pz` may use.
  bool lies_in(const Work& work, const Pz* pz) const noexcept;

  /// Gives `work` its segments and length. Allocates only when more are in flight than ever before.
  void store(const Resolved& resolved, Work& work);
  void release(const Work& work) noexcept {
    if (work.segment_count > 1) [[unlikely]] {
      release_list(work);
    }
  }

 private:
  void release_list(const Work& work) noexcept;

  /// Goes up whenever a key dies.
  std::uint64_t generation_ = 1;
  KeyTable<Extent> extents_;
  /// The extents that peers may write, by remote key, which a device may choose apart from the
  /// local one.
  KeyTable<Extent> remote_sinks_;
  KeyTable<Binding> bindings_;
  /// The workers share the pool, since posted work can move from one to another.
  std::mutex lists_mutex_;
  std::pmr::unsynchronized_pool_resource lists_;
};

}  // namespace dapl
