#include "providers/verbs/abandoned.hpp"

#include <new>

#include "providers/verbs/thread.hpp"

namespace dapl::verbs {
namespace {

void* destroy(void* connect) {
  delete static_cast<AbandonedConnect*>(connect);
  return nullptr;
}

}  // namespace

void dispose_of(AbandonedConnect connect) noexcept {
  auto* kept = new (std::nothrow) AbandonedConnect(std::move(connect));
  pthread_t thread{};
  if (kept != nullptr && create_thread(thread, destroy, kept) == 0) {
    pthread_detach(thread);
  } else {
    destroy(kept);
  }
}

}  // namespace dapl::verbs
