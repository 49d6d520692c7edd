#include "providers/shm/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "dapl/provider/error.hpp"

namespace dapl::shm {

void Unmap::unmap(void* address, std::size_t size) noexcept { munmap(address, size); }

Descriptor create_shared_file(const char* name, std::size_t size) {
  // Past this limit the kernel not only refuses the size, but sends a signal that kills.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    throw Error(dat::no_resources(DAT_RESOURCE_MEMORY),
                "shm's shared memory is a file of %zu KiB, and this process may make none "
                "over %ju KiB (RLIMIT_FSIZE); raise \"ulimit -f\"",
                size / 1024, std::uintmax_t{limit.rlim_cur} / 1024);
  }
  Descriptor file =
      Descriptor::open([name] { return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot create a connection's shared memory");
  }
  return file;
}

void* map_shared_file(const Descriptor& file, std::size_t size) {
  struct stat status {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (fstat(file.get(), &status) != 0) {
    throw Error::from_errno(errno, DAT_RESOURCE_MEMORY,
                            "cannot examine a connection's shared memory");
  }
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || status.st_size != static_cast<off_t>(size)) {
    throw Error(dat::error(DAT_INTERNAL_ERROR),
                "the peer's shared memory is not a sealed file of the right size");
  }
  const ForkFence no_fork_meanwhile;
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (address != MAP_FAILED && madvise(address, size, MADV_DONTFORK) == 0) return address;
  const int failure = errno;
  if (address != MAP_FAILED) munmap(address, size);
  throw Error::from_errno(failure, DAT_RESOURCE_MEMORY,
                          "cannot map a connection's shared memory (each counts towards the "
                          "sysctl vm.max_map_count and \"ulimit -v\")");
}

}  // namespace dapl::shm
