#include "dat/registry/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <vector>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/exhaustion.hpp"

namespace dat {

namespace {

/// Looks where this library would look for one that it needs: in LD_LIBRARY_PATH, beside itself,
/// and in the build tree while it is there. dlopen does the same only if nothing interposes on it,
/// as sanitizers and profilers do.
std::string locate(const std::string& library) {
  if (library.find('/') != std::string::npos) return library;
  Dl_info symbol;
  void* self = nullptr;
  Dl_serinfo size;
  if (dladdr1(reinterpret_cast<void*>(&locate), &symbol, &self, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(self, RTLD_DI_SERINFOSIZE, &size) != 0) {
    return library;
  }
  std::vector<Dl_serinfo> storage(size.dls_size / sizeof(Dl_serinfo) + 1, size);
  if (dlinfo(self, RTLD_DI_SERINFO, storage.data()) != 0) return library;
  const Dl_serpath* directories = storage.front().dls_serpath;
  for (unsigned i = 0; i < size.dls_cnt; ++i) {
    std::array<char, PATH_MAX> directory;
    if (realpath(directories[i].dls_name, directory.data()) == nullptr) continue;
    std::string path = directory.data() + ('/' + library);
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return library;
}

/// Other makers' providers take dat_registry_add_provider from the global scope without linking to
/// it, and the consumer may have loaded the front with RTLD_LOCAL.
void make_global(const void* front) {
  Dl_info symbol;
  if (dladdr(front, &symbol) != 0) dlopen(symbol.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

std::string dlopen_failure() {
  errno = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  const char* message = dlerror();  // which also sets errno to the cause, if that has a number
  throw_if_exhausted("cannot load the provider");
  return escaped(message);
}

}  // namespace

Maker maker_of(std::string_view library) {
  const std::string_view file = library.substr(library.rfind('/') + 1);
  const std::string_view stem = file.substr(0, file.find(".so"));
  if (stem.starts_with("libdapl-")) return Maker::dapple;
  for (const char* name : {"libdaplofa", "libdaplcma", "libdapl"}) {
    if (stem == name) return Maker::openfabrics_rdma_cm;
  }
  for (const char* name : {"libdaploscm", "libdaploucm", "libdaplomcm", "libdaplscm"}) {
    if (stem == name) return Maker::openfabrics_device;
  }
  return Maker::other;
}

Entry with_verbs_plugin(Entry entry) {
  if (maker_of(entry.library) == Maker::openfabrics_device) entry.select_scm();
  entry.library = verbs_library;
  return entry;
}

Library load_library(const std::string& library, const void* front) {
  const bool ours = maker_of(library) == Maker::dapple;
  if (!ours) make_global(front);
  const std::string path = ours ? locate(library) : library;
  void* handle = dlopen(path.c_str(), RTLD_NOW | (ours ? RTLD_LOCAL : RTLD_GLOBAL));
  if (handle == nullptr) return {.failure = dlopen_failure()};

  void* init = dlsym(handle, DAT_PROVIDER_INIT_FUNC_STR);
  if (init == nullptr) {
    dlclose(handle);
    return {.failure = escaped(path) + " is no DAT provider: it lacks " DAT_PROVIDER_INIT_FUNC_STR};
  }
  log(Topic::setup, "using %s", escaped(path).c_str());
  return {reinterpret_cast<DAT_PROVIDER_INIT_FUNC>(init),
          reinterpret_cast<DAT_PROVIDER_FINI_FUNC>(dlsym(handle, DAT_PROVIDER_FINI_FUNC_STR))};
}

}  // namespace dat
