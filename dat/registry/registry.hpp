// The one registry behind libdat2, libdat and libkdat. Every code is a DAT 2.0 code.
#pragma once

#include <dat2/dat_registry.h>

#include <cstdarg>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

/// The API library that the consumer called. Its address tells the registry which library that is.
struct Front {
  Api api;
};

/// The arguments of dat_ia_openv after the name.
struct OpenArguments {
  DAT_COUNT async_evd_length;
  DAT_EVD_HANDLE* async_evd;
  DAT_IA_HANDLE* ia;
  DAT_UINT32 major;
  DAT_UINT32 minor;
  bool thread_safe;
};

DAPPLE_EXPORT DAT_RETURN open_ia(const Front& front, const char* name,
                                 const OpenArguments& arguments) noexcept;

/// The open-for-query extension. `arguments` starts with the place for the IA handle.
DAPPLE_EXPORT DAT_RETURN open_ia_for_query(const Front& front, const char* name,
                                           DAT_EXTENDED_OP operation, va_list arguments) noexcept;

/// Whether this very entry's provider loads. Opening a name passes over the entries that do not.
DAPPLE_EXPORT DAT_RETURN try_entry(const Front& front, const Entry& entry) noexcept;

DAPPLE_EXPORT DAT_RETURN list_providers(const Front& front, DAT_COUNT room, DAT_COUNT* count,
                                        DAT_PROVIDER_INFO* const* list) noexcept;

DAPPLE_EXPORT DAT_RETURN providers_related(const Front& front, const char* first,
                                           const char* second,
                                           DAT_HA_RELATIONSHIP* relationship) noexcept;

DAPPLE_EXPORT DAT_RETURN add_provider(const DAT_PROVIDER* table,
                                      const DAT_PROVIDER_INFO* info) noexcept;
DAPPLE_EXPORT DAT_RETURN remove_provider(const DAT_PROVIDER* table,
                                         const DAT_PROVIDER_INFO* info) noexcept;

}  // namespace dat
