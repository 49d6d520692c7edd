#include "test/support/temporary_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "test/support/descriptor.hpp"
#include "test/support/failure.hpp"

namespace support {

TemporaryFile::TemporaryFile(std::string_view contents) : path_(P_tmpdir "/dapple-XXXXXX") {
  const Descriptor file(must_syscall(mkostemp(path_.data(), O_CLOEXEC), "mkostemp"));
  while (!contents.empty()) {
    contents.remove_prefix(
        must_syscall(write(file.get(), contents.data(), contents.size()), "write"));
  }
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

std::string TemporaryFile::read(std::size_t offset, std::size_t most) const {
  const Descriptor file(must_syscall(open(path_.c_str(), O_RDONLY | O_CLOEXEC), "open"));
  const std::size_t size = must_syscall(lseek(file.get(), 0, SEEK_END), "lseek");
  std::string contents(std::min(most, size), '\0');
  contents.resize(must_syscall(
      pread(file.get(), contents.data(), contents.size(), static_cast<off_t>(offset)), "pread"));
  return contents;
}

void TemporaryFile::resize(std::size_t size) const {
  must_syscall(truncate(path_.c_str(), static_cast<off_t>(size)), "truncate");
}

}  // namespace support
