#pragma once

#include <cstddef>
#include <mutex>
#include <utility>

#include "dat/base/export.hpp"

namespace dapl {

/// Holds off fork() in other threads, so that a descriptor is opened and noted, or forgotten and
/// closed, in one step. A child that kept one would hide its parent's death from the peers.
class DAPPLE_EXPORT ForkFence {
 public:
  ForkFence() noexcept;

  /// False if there is no memory to note it in.
  [[nodiscard]] bool close_in_children(int descriptor) noexcept;
  void forget(int descriptor) noexcept;
  /// How many the IAs of this process hold between them.
  std::size_t noted_descriptors() const noexcept;

 private:
  std::lock_guard<std::mutex> lock_;
};

/// Owns a file descriptor, which the child of a fork does not inherit.
class DAPPLE_EXPORT Descriptor {
 public:
  Descriptor() noexcept = default;
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// Owns what `call` returns; empty, with errno set, if that is negative. The call must ask for
  /// close-on-exec, and must not block or open or close another Descriptor.
  template <class Call>
  static Descriptor open(Call&& call) noexcept {
    ForkFence fence;
    return {fence, std::forward<Call>(call)()};
  }

  int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }

 private:
  Descriptor(ForkFence& fence, int number) noexcept;

  int number_ = -1;
};

}  // namespace dapl
