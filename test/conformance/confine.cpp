// Runs a command in a network of its own, if that is allowed, so that a qualifier which a test has
// left free stays free.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>
#include <string_view>

#include "test/support/network.hpp"
#include "test/support/seccomp.hpp"

int main(int argc, char** argv) {
  const std::string_view option = argc > 1 && *argv[1] == '-' ? argv[1] : "";
  const bool deny_copies = option == "--deny-cross-process-copies";
  const bool deny_memory_files = option == "--deny-memory-files";
  char** command = argv + (deny_copies || deny_memory_files ? 2 : 1);
  if (*command == nullptr) {
    std::fputs(
        "Usage: confine [--deny-cross-process-copies | --deny-memory-files] COMMAND [ARG...]\n",
        stderr);
    return 2;
  }
  std::optional<support::NetworkNamespace::Visit> visit;
  if (support::NetworkNamespace::available()) visit.emplace(support::NetworkNamespace());
  if (deny_copies) support::deny_cross_process_copies();
  if (deny_memory_files) support::deny_system_calls({SYS_memfd_create}, EPERM);
  execvp(*command, command);
  std::perror(*command);
  return 127;
}
