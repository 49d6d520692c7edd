// Provider libraries: whose they are, where they are, and loading them.
#pragma once

#include <dat2/dat_registry.h>

#include <string>
#include <string_view>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

inline constexpr const char* verbs_library = "libdapl-verbs.so.2";
inline constexpr const char* tcp_library = "libdapl-tcp.so.2";
inline constexpr const char* shm_library = "libdapl-shm.so.2";
inline constexpr const char* auto_library = "libdapl-auto.so.2";

/// Whose a provider library is, judged by its file name.
enum class Maker {
  dapple,               // libdapl-NAME
  openfabrics_rdma_cm,  // takes an interface, an address or a host name
  openfabrics_device,   // takes a device and a port
  other,
};
DAPPLE_EXPORT Maker maker_of(std::string_view library);

inline bool is_openfabrics(Maker maker) {
  return maker == Maker::openfabrics_rdma_cm || maker == Maker::openfabrics_device;
}

/// An entry of OpenFabrics', for the verbs plug-in to serve. Those that name a device come from
/// sites that may have no IP address on the fabric, and get the scm set-up.
Entry with_verbs_plugin(Entry entry);

/// A library is never unloaded: unloading librdmacm leaks descriptors, and a stale handle would
/// point to unmapped memory.
struct Library {
  DAT_PROVIDER_INIT_FUNC init = nullptr;  // null if it did not load
  DAT_PROVIDER_FINI_FUNC fini = nullptr;  // optional
  std::string failure;
};

/// `front` is any address in the API library that the consumer called.
Library load_library(const std::string& library, const void* front);

}  // namespace dat
