#pragma once

#include <pthread.h>

#include <csignal>

namespace dapl::verbs {

/// As pthread_create, for a thread that takes none of the consumer's signals.
inline int create_thread(pthread_t& thread, void* (*body)(void*), void* argument) noexcept {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int failure = pthread_create(&thread, nullptr, body, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return failure;
}

}  // namespace dapl::verbs
