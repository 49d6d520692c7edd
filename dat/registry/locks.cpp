#include "dat/registry/locks.hpp"

#include <pthread.h>

#include <memory>

namespace dat {

namespace {

constinit std::mutex the_data_mutex;
constinit std::mutex the_loading_mutex;

// A thread that holds `loading` may be waiting for a lock that a provider's own fork handler has
// taken, so fork does not wait for it. That thread does not exist in the child.
[[gnu::constructor]] void prepare_for_fork() {
  pthread_atfork([] { the_data_mutex.lock(); }, [] { the_data_mutex.unlock(); },
                 [] {
                   the_data_mutex.unlock();
                   std::construct_at(&the_loading_mutex);
                 });
}

}  // namespace

std::mutex& data_mutex() { return the_data_mutex; }
std::mutex& loading_mutex() { return the_loading_mutex; }

}  // namespace dat
