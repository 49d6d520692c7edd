// Files in memory that two processes map. Everything here throws Error.
#pragma once

#include <cstddef>
#include <memory>

#include "dapl/provider/descriptor.hpp"

namespace dapl::shm {

struct Unmap {
  template <class T>
  void operator()(T* address) const noexcept {
    unmap(address, sizeof(T));
  }
  static void unmap(void* address, std::size_t size) noexcept;
};

/// The child of a fork does not inherit it.
template <class T>
using Mapping = std::unique_ptr<T, Unmap>;

/// A file that has no path, so that it goes with its last user, and whose size is sealed, so that
/// no access can fault. `name` only shows in /proc.
Descriptor create_shared_file(const char* name, std::size_t size);

void* map_shared_file(const Descriptor& file, std::size_t size);

/// Also throws if the file is not such as create_shared_file() makes for a T.
template <class T>
Mapping<T> map_shared_file(const Descriptor& file) {
  return Mapping<T>(static_cast<T*>(map_shared_file(file, sizeof(T))));
}

}  // namespace dapl::shm
