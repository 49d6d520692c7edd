#pragma once

#include <memory>

#include "dapl/provider/descriptor.hpp"
#include "providers/shm/layout.hpp"

namespace dapl::shm {

struct Unmap {
  void operator()(Shared* shared) const noexcept;
};

/// A connection's shared memory. The child of a fork does not inherit it.
using Mapping = std::unique_ptr<Shared, Unmap>;

/// A file that has no name, so that it goes with its last user, and whose size is sealed, so that
/// no access can fault. Throws Error.
Descriptor create_shared_file();

/// Throws Error, also if the file is not such as create_shared_file() makes.
Mapping map_shared_file(const Descriptor& file);

}  // namespace dapl::shm
