#include "dapl/os/checkers.hpp"

#include <valgrind/memcheck.h>

// ThreadSanitizer's runtime defines these, in a process that has it.
extern "C" {
[[gnu::weak]] void AnnotateHappensBefore(const char* file, int line, void* token);
[[gnu::weak]] void AnnotateHappensAfter(const char* file, int line, void* token);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void __tsan_init();
}

namespace dapl::checkers {
namespace {

char library_token;

}  // namespace

bool memcheck() noexcept {
  // Valgrind's other tools leave the request unanswered.
  return VALGRIND_MAKE_MEM_DEFINED(&library_token, sizeof library_token) != 0;
}

void mute_memcheck(bool muted) noexcept {
  if (muted) {
    VALGRIND_DISABLE_ERROR_REPORTING;
  } else {
    VALGRIND_ENABLE_ERROR_REPORTING;
  }
}

bool foreign_thread_sanitizer() noexcept {
#ifdef __SANITIZE_THREAD__
  return false;
#else
  return __tsan_init != nullptr;
#endif
}

void enter_library() noexcept {
  AnnotateHappensBefore(__FILE__, __LINE__, &library_token);
  AnnotateHappensAfter(__FILE__, __LINE__, &library_token);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);  // Despite its name, this covers reads too.
}

void leave_library() noexcept {
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  AnnotateHappensBefore(__FILE__, __LINE__, &library_token);
  AnnotateHappensAfter(__FILE__, __LINE__, &library_token);
}

}  // namespace dapl::checkers
