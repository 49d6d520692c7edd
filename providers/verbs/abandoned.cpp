#include "providers/verbs/abandoned.hpp"

#include <exception>

#include "dapl/os/thread.hpp"

namespace dapl::verbs {

void dispose_of(AbandonedConnect connect) noexcept {
  try {
    auto shared = std::make_shared<AbandonedConnect>(std::move(connect));
    // The thread must own the only reference, or this one could be left to do the waiting.
    Thread("dapl-abandon", Thread::Runs::library_code, [kept = std::move(shared)]() mutable {
      kept.reset();
    }).detach();
  } catch (const std::exception&) {  // Unwinding has destroyed it on this thread.
  }
}

}  // namespace dapl::verbs
