// Keys and their lifetimes: the fixed ones of an LMR, and those that posted requests make and end.
#pragma once

#include <dat2/udat.h>

#include <memory>
#include <optional>
#include <vector>

#include "dapl/memory/pz.hpp"

namespace dapl {

/// Memory as the consumer describes it.
struct Range {
  std::byte* address = nullptr;
  std::uint64_t length = 0;
  std::uint32_t privileges = 0;
  bool zero_based = false;

  Rights rights() const noexcept;
  DAT_VA_TYPE va_type() const noexcept { return zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA; }
};

/// A provider's region, with its keys entered in the IA's key space.
class Registration {
 public:
  Registration(Lmr& owner, Pz* pz, const Range& range, Rights rights);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  Region& region() const noexcept { return *region_; }
  const Extent& extent() const noexcept { return extent_; }

 private:
  Adapter& adapter_;
  Extent extent_;
  std::unique_ptr<Region> region_;
};

/// One binding of an RMR, or one fast registration of an LMR. Its keys work until revoke(); the
/// object stays for as long as its owner or a posted request refers to it.
class Binding final : public Unsettled {
 public:
  Binding(Adapter& adapter, const Range& range) noexcept : adapter_(adapter), range_(range) {}
  ~Binding() { revoke(); }

  /// For an RMR. `only_for` is the connection, if its scope is one endpoint.
  void open_window(Lmr& lmr, const DAT_LMR_TRIPLET& triplet, Connection* only_for);
  /// For a fast registration.
  void register_memory(Lmr& lmr, Connection* only_for);

  /// See Region::quiesce.
  bool quiesce() noexcept;
  void resume() noexcept;
  void revoke() noexcept;
  /// For use inside a provider's report, which must not call back into the provider.
  void revoke_soon() noexcept { adapter_.worker().settle_later(*this); }
  bool live() const noexcept { return window_ != nullptr || registration_.has_value(); }

  const Range& range() const noexcept { return range_; }
  const DAT_LMR_TRIPLET& triplet() const noexcept { return triplet_; }
  const std::unique_ptr<Region>& window() const noexcept { return window_; }
  const Registration* registration() const noexcept {
    return registration_ ? &*registration_ : nullptr;
  }
  /// That of the LMR which it lies in.
  const Registration& underlying() const noexcept;
  /// 0 if it gives no remote access.
  Key remote_key() const noexcept;

 private:
  void settle() noexcept override { revoke(); }
  void create_window(Region& parent, Pz& pz, Connection* only_for);

  Adapter& adapter_;
  Range range_;
  DAT_LMR_TRIPLET triplet_{};
  Ref<Object> lmr_;
  std::optional<Registration> registration_;
  std::unique_ptr<Region> window_;
  /// Whether the window serves only one connection.
  bool confined_ = false;
};

/// What a posted bind, fast registration or invalidation does when it completes.
struct Rebinding {
  enum class Kind : std::uint8_t { bind, fast_register, invalidate };

  Kind kind;
  DAT_HANDLE subject;
  /// Works from the post on, and is revoked if the request fails.
  std::shared_ptr<Binding> opened;
  /// Works until the request completes, however it does.
  std::shared_ptr<Binding> closed;
};

/// The bindings of one RMR or LMR: the one last posted, and those it has yet to end.
class Bindings {
 public:
  Bindings() = default;
  Bindings(const Bindings&) = delete;
  Bindings& operator=(const Bindings&) = delete;
  ~Bindings();

  /// Null if unbound.
  const Binding* current() const noexcept {
    return current_ && current_->live() ? current_.get() : nullptr;
  }
  bool quiesce() noexcept;
  void resume() noexcept;

  /// In two steps, so that a post that fails in between changes nothing.
  std::unique_ptr<Rebinding> prepare(Rebinding::Kind kind, DAT_HANDLE subject,
                                     std::shared_ptr<Binding> next);
  void commit(std::shared_ptr<Binding> next) noexcept;

 private:
  std::shared_ptr<Binding> current_;
  std::vector<std::shared_ptr<Binding>> ending_;
};

/// The memory that one of this IA's own remote keys lets a read fill, under its local key.
/// Throws Error.
DAT_LMR_TRIPLET local_triplet_for(Adapter& adapter, const DAT_RMR_TRIPLET& sink);

}  // namespace dapl
