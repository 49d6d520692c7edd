// Registered memory, as a provider sees it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dapl/provider/key_table.hpp"

namespace dapl {

/// A protection zone. It outlives the regions, connections and shared queues made in it.
class Zone {
 public:
  virtual ~Zone() = default;
};

/// Local reading is always allowed.
struct Rights {
  bool local_write = false;
  bool remote_read = false;
  bool remote_write = false;
  bool remote_atomic = false;

  bool any_remote() const noexcept { return remote_read || remote_write || remote_atomic; }
};

struct RegionSpec {
  /// Null only for the region of all memory (Capabilities::all_memory), which is local, starts at
  /// address 0 and serves every zone.
  Zone* zone;
  std::byte* address;
  std::uint64_t length;
  Rights rights;
  /// Peers give offsets from `address`. Local segments always hold addresses of this process.
  bool zero_based;
};

/// Memory that keys give access to. Destroying it revokes them.
class Region {
 public:
  virtual ~Region() = default;

  /// Precedes the end of a region or window, where the consumer is told of that end. True if no
  /// peer is copying its memory and none will start to. After false the core asks again, with the
  /// lock released in between, until it destroys the region or gives up and calls resume().
  virtual bool quiesce() noexcept { return true; }
  /// Undoes quiesce(): the region stays, and transfers go on as if nothing had happened.
  virtual void resume() noexcept {}

  Key local_key() const noexcept { return local_key_; }
  Key remote_key() const noexcept { return remote_key_; }

  /// Whether this window opens only when an Operation::bind for it is carried out.
  virtual bool needs_bind() const noexcept { return false; }

 protected:
  /// Each must differ from that of every other live region of the transport. The key of a window
  /// for one connection is free again once that connection has been destroyed.
  void set_keys(Key local, Key remote) noexcept {
    local_key_ = local;
    remote_key_ = remote;
  }

 private:
  Key local_key_ = 0;
  Key remote_key_ = 0;
};

}  // namespace dapl
