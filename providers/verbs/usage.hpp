// What the kernel tells of the resources in use. Whatever it does not tell is left empty.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace dapl::verbs {

/// How many objects of a kind ("qp", "mr" and the other names of "rdma resource") all processes
/// together hold on the device with this kernel index.
std::optional<std::uint64_t> objects_on_device(int device_index, std::string_view kind) noexcept;

/// The bytes that this process has registered or otherwise pinned.
std::optional<std::uint64_t> pinned_bytes() noexcept;

/// RLIMIT_MEMLOCK; empty if there is none.
std::optional<std::uint64_t> pinned_bytes_limit() noexcept;

}  // namespace dapl::verbs
