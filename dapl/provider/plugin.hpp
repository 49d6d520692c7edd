// Turns a Transport into a standard DAT provider library.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <memory>

#include "dapl/provider/transport.hpp"
#include "dat/base/export.hpp"

namespace dapl {

/// Changes whenever anything in dapl/provider/ changes shape or meaning.
inline constexpr std::uint32_t transport_interface_version = 3;

/// Opens the adapter that the instance data names, or throws an Error that says why not.
using TransportFactory = std::unique_ptr<Transport> (*)(TransportHost& host,
                                                        const Instance& instance);

/// These two keep their signatures in every version, so that a mismatch can be reported.
DAPPLE_EXPORT void add_provider(std::uint32_t interface_version, TransportFactory factory,
                                const DAT_PROVIDER_INFO* info, const char* instance_data) noexcept;
DAPPLE_EXPORT void remove_provider(const DAT_PROVIDER_INFO* info) noexcept;

template <class T>
std::unique_ptr<Transport> make_transport(TransportHost& host, const Instance& instance) {
  return std::make_unique<T>(host, instance);
}

}  // namespace dapl

/// Defines the library's two entry points, for a class that is constructed from
/// (TransportHost&, const Instance&). Use it once, outside any namespace.
#define DAPL_PROVIDER(TransportClass)                                                           \
  extern "C" DAPPLE_EXPORT void dat_provider_init(const DAT_PROVIDER_INFO* info,                \
                                                  const char* instance_data) {                  \
    dapl::add_provider(dapl::transport_interface_version, dapl::make_transport<TransportClass>, \
                       info, instance_data);                                                    \
  }                                                                                             \
  extern "C" DAPPLE_EXPORT void dat_provider_fini(const DAT_PROVIDER_INFO* info) {              \
    dapl::remove_provider(info);                                                                \
  }
