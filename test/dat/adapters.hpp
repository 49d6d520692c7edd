// Opens and lists adapters through uDAPL 2.0, for the tests of the registry.
#pragma once

#include <arpa/inet.h>
#include <dat2/dat_ib_extensions.h>
#include <dirent.h>

#include <string>
#include <vector>

#include "test/dat/environment.hpp"
#include "test/dat/matchers.hpp"

namespace dat_test {

using Names = std::vector<std::string>;

inline DAT_RETURN open(const char* name, DAT_IA_HANDLE* ia, DAT_UINT32 major = 2,
                       DAT_UINT32 minor = 0, DAT_BOOLEAN thread_safe = DAT_FALSE) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  return dat_ia_openv(name, 8, &async_evd, ia, major, minor, thread_safe);
}

template <class... Version>
DAT_RETURN try_open(const std::string& name, Version... version) {
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code = open(name.c_str(), &ia, version...);
  return code == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) : code;
}

/// The adapter's IPv4 address, or else why it does not open.
inline std::string address_of(const char* name) {
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_IA_ATTR attributes{};
  if (dat_ib_open_query(name, &ia, DAT_IA_FIELD_ALL, &attributes, 0, nullptr) != DAT_SUCCESS) {
    return dapple_last_failure();
  }
  std::string text = inet_ntoa(reinterpret_cast<sockaddr_in*>(attributes.ia_address_ptr)->sin_addr);
  EXPECT_TRUE(ok(dat_ib_close_query(ia)));
  return text;
}

inline Names listed(DAT_COUNT room = 128) {
  std::vector<DAT_PROVIDER_INFO> infos(room);
  std::vector<DAT_PROVIDER_INFO*> pointers;
  for (DAT_PROVIDER_INFO& info : infos) pointers.push_back(&info);
  DAT_COUNT count = 0;
  EXPECT_TRUE(ok(dat_registry_list_providers(room, &count, pointers.data())));
  Names names;
  for (DAT_COUNT i = 0; i < count; ++i) names.emplace_back(infos[i].ia_name);
  return names;
}

inline int files_in(const char* path) {
  DIR* directory = opendir(path);
  int count = 0;
  while (readdir(directory) != nullptr) ++count;
  closedir(directory);
  return count;
}

inline testing::AssertionResult not_found(DAT_RETURN code,
                                          DAT_RETURN_SUBTYPE subtype = DAT_NAME_NOT_REGISTERED) {
  return fails(code, DAT_PROVIDER_NOT_FOUND, subtype);
}

/// Entries like those of a distribution's dat.conf, for hardware that is not here.
inline std::string dead_entries(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    const std::string name = "dead" + std::to_string(i);
    text += entry(name, "u2.0", i % 2 == 0 ? "libdaploscm.so.2" : "libdaplomcm.so.2", name + " 1");
  }
  return text;
}

}  // namespace dat_test
