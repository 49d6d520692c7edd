#include "test/support/seccomp.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "test/support/codes.hpp"

namespace support {

void deny_system_calls(std::initializer_list<long> numbers, int error) {
  const std::uint32_t refusal = SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error);
  std::vector<sock_filter> filter{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}};
  for (const long number : numbers) {
    filter.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, static_cast<std::uint32_t>(number)});
    filter.push_back({BPF_RET | BPF_K, 0, 0, refusal});
  }
  filter.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});

  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  must_syscall(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  must_syscall(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program),
               "seccomp");
}

void deny_cross_process_copies() {
  deny_system_calls({SYS_process_vm_readv, SYS_process_vm_writev}, EPERM);
}

}  // namespace support
