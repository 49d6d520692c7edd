#include "dapl/os/memory_map.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <memory>

#include "dapl/provider/error.hpp"

namespace dapl {
namespace {

/// Up to this size, faulting the pages in as a card would is quicker than reading the memory map.
constexpr std::size_t max_populated = 1 << 20;

constexpr const char* unmapped = "is not all mapped";
constexpr const char* unwritable = "is not all writable";
constexpr const char* unreadable = "is not all readable";
constexpr const char* past_end_of_file = "maps a file past its end";

/// The part of one mapping that lies in some range.
struct Mapping {
  std::uintptr_t start, end;
  bool readable, writable, shared, of_file;
};

class MemoryMap {
 public:
  /// Empty, with errno set, if /proc cannot be read.
  explicit MemoryMap(std::span<std::byte> memory) noexcept
      :  // The entry of the process itself is empty once its main thread has exited.
        file_(std::fopen("/proc/thread-self/maps", "re"), std::fclose),
        next_(reinterpret_cast<std::uintptr_t>(memory.data())),
        end_(next_ + memory.size()) {}

  explicit operator bool() const noexcept { return file_ != nullptr; }
  bool covered() const noexcept { return next_ >= end_; }

  /// Moves on to the mapping that comes next. False at a hole, and once the range is covered.
  bool next(Mapping& mapping) noexcept {
    std::array<char, 5> rights{};
    std::uintmax_t inode = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers.
    while (!covered() &&
           std::fscanf(file_.get(), "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %ju%*[^\n]",
                       &mapping.start, &mapping.end, rights.data(), &inode) == 4) {
      if (mapping.end <= next_) continue;
      if (mapping.start > next_) break;
      mapping = {next_,
                 std::min(mapping.end, end_),
                 rights[0] == 'r',
                 rights[1] == 'w',
                 rights[3] == 's',
                 inode != 0};
      next_ = mapping.end;
      return true;
    }
    return false;
  }

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::uintptr_t next_, end_;
};

/// Has the kernel read the word at an address. The call moves no waiter, and never sleeps.
bool can_be_read(std::uintptr_t address) noexcept {
  const std::uintptr_t word = address & ~(sizeof(std::uint32_t) - 1);
  return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) >= 0 || errno != EFAULT;
}

/// Returns 0 or an errno.
int populate(std::span<std::byte> memory, bool writing) noexcept {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t lead = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
  const int advice = writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  return madvise(memory.data() - lead, lead + memory.size(), advice) == 0 ? 0 : errno;
}

}  // namespace

const char* access_fault(std::span<std::byte> memory, bool writing) noexcept {
  // A failure is no verdict: Linux before 5.14, and a device's memory, refuse the advice.
  if (memory.size() <= max_populated && populate(memory, writing) == 0) return nullptr;

  MemoryMap map(memory);
  if (!map) {
    switch (populate(memory, writing)) {
      case ENOMEM: return unmapped;
      case EFAULT: return past_end_of_file;
      case EINVAL: return populate({}, writing) != 0 ? nullptr : writing ? unwritable : unreadable;
      default: return nullptr;
    }
  }
  for (Mapping mapping{}; map.next(mapping);) {
    if (writing && !mapping.writable) return unwritable;
    if (!mapping.readable && !mapping.writable) return unreadable;
    if (mapping.of_file && !can_be_read(mapping.end - 1)) return past_end_of_file;
  }
  return map.covered() ? nullptr : unmapped;
}

bool is_shared_memory(std::span<std::byte> memory) {
  MemoryMap map(memory);
  if (!map) {
    throw Error::from_errno(errno, DAT_RESOURCE_MEMORY_REGION,
                            "cannot tell whether memory is shared: /proc/thread-self/maps");
  }
  for (Mapping mapping{}; map.next(mapping);) {
    if (!mapping.shared) return false;
  }
  return map.covered();
}

}  // namespace dapl
