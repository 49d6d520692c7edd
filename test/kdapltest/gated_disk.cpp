// Linked into a copy of the block store's target with --wrap. Each fdatasync announces itself, and
// then waits for a letter on standard input: y lets it go ahead, and any other makes it fail.
#include <unistd.h>

#include <cerrno>
#include <cstdio>

extern "C" {

int __real_fdatasync(int file);

int __wrap_fdatasync(int file) {
  std::puts("syncing");
  std::fflush(stdout);
  if (std::getchar() == 'y') return __real_fdatasync(file);
  errno = EIO;
  return -1;
}
}
