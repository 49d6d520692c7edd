// Runs a command with process_vm_readv and process_vm_writev forbidden, as containers do.
#include <unistd.h>

#include <cstdio>

#include "test/support/seccomp.hpp"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("Usage: without-cross-process-copies COMMAND [ARG...]\n", stderr);
    return 2;
  }
  support::deny_cross_process_copies();
  execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return 127;
}
