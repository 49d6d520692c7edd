// A peer in another process.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <span>
#include <type_traits>

#include "test/support/codes.hpp"
#include "test/support/descriptor.hpp"
#include "test/support/events.hpp"

namespace support {

/// One end of the line between a test and its child. It carries trivially copyable values.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  template <typename T>
  void send(const T& value, Where where = {}) const {
    static_assert(std::is_trivially_copyable_v<T>);
    send_bytes(std::as_bytes(std::span(&value, 1)), where);
  }

  /// Throws if the other end has gone, or sends nothing within patience().
  template <typename T>
  [[nodiscard]] T receive(Where where = {}) const {
    T value{};
    receive_bytes(std::as_writable_bytes(std::span(&value, 1)), where);
    return value;
  }

  /// Lets the other end's await() return.
  void notify(Where where = {}) const { send('!', where); }
  void await(Where where = {}) const { static_cast<void>(receive<char>(where)); }

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  void send_bytes(std::span<const std::byte> bytes, Where where) const;
  void receive_bytes(std::span<std::byte> bytes, Where where) const;

  Descriptor socket_;
};

/// Forks and runs `body`, which fails by throwing; GoogleTest's assertions do not reach the parent.
/// The child then calls exit(). It is killed if it outlives this object or the thread that made it.
///
/// Make it before opening an adapter: ThreadSanitizer cannot follow a fork of several threads.
class Child {
 public:
  explicit Child(const std::function<void(const Channel&)>& body);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] const Channel& channel() const { return channel_; }

  /// Waits for the end, and returns the status as waitpid gives it.
  int wait(Where where = {});
  /// As wait, and throws unless the child succeeded.
  void join(Where where = {});
  /// Sends SIGKILL, and returns once the child is gone.
  void kill();
  /// Sends SIGSTOP, and returns once the child has stopped.
  void stop() const;
  void resume() const;

 private:
  pid_t pid_ = -1;
  bool reaped_ = false;
  int status_ = 0;
  Channel channel_;
};

}  // namespace support
