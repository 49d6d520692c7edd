// The one way in which the core and the providers start a thread.
#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "dat/base/export.hpp"

namespace dapl {

/// A thread of the library's own. It takes none of the consumer's signals, its stack does not grow
/// with "ulimit -s", and a real-time consumer that spins cannot keep it from running.
class DAPPLE_EXPORT Thread {
 public:
  /// Decides the size of the stack.
  enum class Runs : std::uint8_t { library_code, consumer_code };

  Thread() noexcept = default;
  /// `name` is a literal of at most 15 characters. Throws Error.
  Thread(const char* name, Runs runs, std::function<void()> body);
  Thread(Thread&& other) noexcept : id_(std::exchange(other.id_, std::nullopt)) {}
  Thread& operator=(Thread other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Thread() { join(); }

  /// True from the start until a join or detach.
  explicit operator bool() const noexcept { return id_.has_value(); }
  bool is_current() const noexcept { return id_ && pthread_equal(*id_, pthread_self()) != 0; }

  // None of these is a cancellation point, and each does nothing if there is no thread.
  void join() noexcept;
  /// False if the thread is still running at the deadline.
  bool join_until(std::chrono::steady_clock::time_point deadline) noexcept;
  void cancel() noexcept;
  void detach() noexcept;

 private:
  std::optional<pthread_t> id_;
};

}  // namespace dapl
