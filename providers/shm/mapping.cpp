#include "providers/shm/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/provider/error.hpp"

namespace dapl::shm {

void Unmap::operator()(Shared* shared) const noexcept { munmap(shared, sizeof(Shared)); }

Descriptor create_shared_file() {
  // Past this limit the kernel not only refuses the size, but sends a signal that kills.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(Shared)) {
    throw Error(dat::no_resources(DAT_RESOURCE_MEMORY),
                "a connection's shared memory is a file of %zu KiB, and this process may make none "
                "over %ju KiB (RLIMIT_FSIZE); raise \"ulimit -f\"",
                sizeof(Shared) / 1024, std::uintmax_t{limit.rlim_cur} / 1024);
  }
  Descriptor file =
      Descriptor::open([] { return memfd_create("dapl-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file || ftruncate(file.get(), sizeof(Shared)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot create a connection's shared memory");
  }
  return file;
}

Mapping map_shared_file(const Descriptor& file) {
  struct stat status {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (fstat(file.get(), &status) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_MEMORY,
                            "cannot examine a connection's shared memory");
  }
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || status.st_size != sizeof(Shared)) {
    throw Error(dat::error(DAT_INTERNAL_ERROR),
                "the peer's shared memory is not a sealed file of the right size");
  }
  const ForkFence no_fork_meanwhile;
  void* address = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  Mapping mapping(address == MAP_FAILED ? nullptr : static_cast<Shared*>(address));
  if (!mapping || madvise(address, sizeof(Shared), MADV_DONTFORK) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_MEMORY,
                            "cannot map a connection's shared memory (each counts towards the "
                            "sysctl vm.max_map_count and \"ulimit -v\")");
  }
  return mapping;
}

}  // namespace dapl::shm
