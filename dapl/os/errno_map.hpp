#pragma once

#include <array>
#include <cerrno>

#include "dat/base/diagnostics.hpp"

namespace dapl {

struct ErrnoRow {
  int number;
  DAT_RETURN code;
};

/// A resource error takes its subtype from the object that was being made. An errno that is not
/// listed is DAT_INTERNAL_ERROR. Consumers compare the two bare codes without masking them.
inline constexpr auto errno_map = std::to_array<ErrnoRow>({
    {ENOMEM, dat::no_resources(DAT_NO_SUBTYPE)},
    {ENOBUFS, dat::no_resources(DAT_NO_SUBTYPE)},
    {ENOSPC, dat::no_resources(DAT_NO_SUBTYPE)},
    {EMFILE, dat::no_resources(DAT_NO_SUBTYPE)},
    {ENFILE, dat::no_resources(DAT_NO_SUBTYPE)},
    {EAGAIN, dat::no_resources(DAT_NO_SUBTYPE)},
    {EINVAL, dat::error(DAT_INVALID_PARAMETER)},
    {EFAULT, dat::error(DAT_INVALID_PARAMETER)},
    {EACCES, dat::error(DAT_PRIVILEGES_VIOLATION)},
    {EPERM, dat::error(DAT_PROTECTION_VIOLATION)},
    {EOVERFLOW, dat::error(DAT_LENGTH_ERROR)},
    {EADDRINUSE, DAT_CONN_QUAL_IN_USE},
    {EBUSY, dat::error(DAT_INVALID_STATE)},
    {ENETUNREACH, dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE)},
    {EHOSTUNREACH, dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE)},
    {EADDRNOTAVAIL, dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE)},
    {EAFNOSUPPORT, dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED)},
    {EISCONN, dat::invalid_state(DAT_INVALID_STATE_EP_CONNECTED)},
    {EALREADY, dat::invalid_state(DAT_INVALID_STATE_EP_ACTCONNPENDING)},
    {ENODEV, dat::error(DAT_PROVIDER_NOT_FOUND)},
    {ETIMEDOUT, DAT_TIMEOUT_EXPIRED},
    {EINTR, dat::error(DAT_INTERRUPTED_CALL)},
    {ENOSYS, dat::not_supported()},
    {EOPNOTSUPP, dat::not_supported()},
});

}  // namespace dapl
