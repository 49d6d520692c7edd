#pragma once

namespace dapl {

/// A global that is never destroyed: other threads, and other libraries' destructors, may still
/// make DAT calls while the process exits.
template <class T>
union Immortal {
 public:
  constexpr Immortal() : value_() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): a union's default one is deleted.

  T& operator*() noexcept { return value_; }
  T* operator->() noexcept { return &value_; }

 private:
  T value_;
};

}  // namespace dapl
