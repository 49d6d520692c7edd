#include "dat/registry/locks.hpp"

#include <pthread.h>

#include <memory>

namespace dat {

namespace {

constinit std::mutex data;
constinit std::mutex loading;

// A thread that holds `loading` may be waiting for a lock that a provider's own fork handler has
// taken, so fork does not wait for it. That thread does not exist in the child.
[[gnu::constructor]] void prepare_for_fork() {
  pthread_atfork([] { data.lock(); }, [] { data.unlock(); },
                 [] {
                   data.unlock();
                   std::construct_at(&loading);
                 });
}

}  // namespace

std::mutex& data_mutex() { return data; }
std::mutex& loading_mutex() { return loading; }

}  // namespace dat
