// Forbidding system calls, as a container does. It cannot be undone, so do it in a Child.
#pragma once

#include <initializer_list>

namespace support {

/// Makes the calls (SYS_ numbers) fail with `error`, in every thread and descendant.
void deny_system_calls(std::initializer_list<long> numbers, int error);

/// Makes process_vm_readv and process_vm_writev fail with EPERM.
void deny_cross_process_copies();

}  // namespace support
