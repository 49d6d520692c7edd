// Owners of the DAT objects that carry no events.
#pragma once

#include <dat2/kdat.h>
#include <sys/socket.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kdapltest/failure.hpp"
#include "kdapltest/wire.hpp"

namespace kdapltest {

/// Ignores errors: a free fails only after an earlier failure, which is the one to report.
struct Free {
  DAT_RETURN (*function)(DAT_HANDLE) = nullptr;
  void operator()(DAT_HANDLE handle) const { function(handle); }
};
using Handle = std::unique_ptr<void, Free>;

/// Runs `create(&handle)` and owns the result. Throws a Failure that names `call`.
template <typename Create>
Handle create_handle(const char* call, DAT_RETURN (*release)(DAT_HANDLE), Create create) {
  DAT_HANDLE handle = DAT_HANDLE_NULL;
  require(create(&handle), call);
  return Handle(handle, {release});
}

Handle open_ia(const std::string& name);
Handle create_pz(DAT_IA_HANDLE ia);

/// An open IA with one protection zone.
class Adapter {
 public:
  explicit Adapter(const std::string& name);

  [[nodiscard]] DAT_IA_HANDLE ia() const { return ia_.get(); }
  [[nodiscard]] DAT_PZ_HANDLE pz() const { return pz_.get(); }
  [[nodiscard]] const DAT_IA_ATTR& attributes() const { return attributes_; }

  [[nodiscard]] bool is_loopback() const;

  /// Prefers an address of this adapter's own family.
  [[nodiscard]] sockaddr_storage resolve(const std::string& host) const;

 private:
  Handle ia_;
  DAT_IA_ATTR attributes_{};
  Handle pz_;
};

struct Region {
  Handle lmr;
  DAT_LMR_CONTEXT local = 0;
  DAT_RMR_CONTEXT remote = 0;
};

/// `remote_rights` are added to the local ones.
Region register_memory(const Adapter& adapter, std::span<std::byte> memory, int remote_rights = 0);

/// Registered memory that starts as zeros, cut into equal segments with no gap between them.
class Buffer {
 public:
  Buffer(const Adapter& adapter, uint32_t segment_size, uint32_t segments = 1,
         int remote_rights = 0);
  /// The memory that `side` needs for `operation`, open to the peer only as far as it must be.
  Buffer(const Adapter& adapter, const Operation& operation, Side side);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  [[nodiscard]] std::span<DAT_LMR_TRIPLET> segments() { return segments_; }
  [[nodiscard]] wire::Key key() const;

  void assign(std::span<const std::byte> content);

 private:
  std::vector<std::byte> storage_;
  std::span<std::byte> bytes_;
  Region region_;
  std::vector<DAT_LMR_TRIPLET> segments_;
};

}  // namespace kdapltest
