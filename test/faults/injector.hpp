// Makes one allocation or system call fail, in whichever thread comes to it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace faults {

enum class Fault : std::uint8_t {
  allocation,
  /// As above, and every later one too, as when memory has really run out.
  all_allocations,
  system_call,
};

/// Runs `body` on a thread whose system calls, and those of the threads it starts, can be failed.
/// A seccomp filter catches them, so those made inside libc or by syscall() count too.
void with_injection(const std::function<void()>& body);

/// Fails the step with this number, counting from 0, that is made while the object lives. The test
/// must not allocate meanwhile.
class Injection {
 public:
  Injection(Fault fault, long step);
  ~Injection();
  Injection(const Injection&) = delete;
  Injection& operator=(const Injection&) = delete;
};

/// Whether the last Injection got as far as its step.
bool fault_was_injected();
std::string describe_last_fault();

/// Blocks from operator new that have not been deleted.
long live_allocations();

}  // namespace faults
