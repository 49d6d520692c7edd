// Runs a command in a network of its own, if that is allowed, so that a qualifier which a test has
// left free stays free.
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string_view>

#include "test/support/network.hpp"
#include "test/support/seccomp.hpp"

int main(int argc, char** argv) {
  const bool deny_copies = argc > 1 && std::string_view(argv[1]) == "--deny-cross-process-copies";
  char** command = argv + (deny_copies ? 2 : 1);
  if (*command == nullptr) {
    std::fputs("Usage: confine [--deny-cross-process-copies] COMMAND [ARG...]\n", stderr);
    return 2;
  }
  std::optional<support::NetworkNamespace::Visit> visit;
  if (support::NetworkNamespace::available()) visit.emplace(support::NetworkNamespace());
  if (deny_copies) support::deny_cross_process_copies();
  execvp(*command, command);
  std::perror(*command);
  return 127;
}
