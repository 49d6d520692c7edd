#pragma once

#include "dat/registry/entry.hpp"

namespace datinfo {

/// Connects an adapter to its own address, and checks the data of a send and of an RDMA read.
/// Throws std::runtime_error, with the first cause.
void transfer_through_loopback(const dat::Entry& entry);

}  // namespace datinfo
