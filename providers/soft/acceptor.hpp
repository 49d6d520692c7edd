// What every provider that listens on a socket has to do between accept() and the peer's request.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>

#include "dapl/provider/transport.hpp"

namespace dapl::soft {

/// Accepts connections from a listening socket, and keeps each until its request has arrived. It
/// drops those that stay silent, bounds their number, and backs off while descriptors are short.
class Acceptor {
 public:
  /// An accepted socket whose connection request has not arrived yet.
  class Pending {
   public:
    virtual ~Pending() = default;
    virtual int descriptor() const noexcept = 0;
    /// Reads without blocking. False if more must arrive; true if the request has been passed on
    /// or refused, or the peer has gone. The descriptor is not watched during the call, so it may
    /// be closed or handed over. An exception drops the connection.
    virtual bool read_request() = 0;
    /// Logs that the connection is being dropped, under dat::Topic::connection.
    virtual void log_drop(const char* cause) const noexcept = 0;
  };

  /// Accepts one connection. Returns null with errno set if there is none; ECONNABORTED also
  /// stands for one that the provider has turned away.
  using Accept = std::function<std::unique_ptr<Pending>()>;

  /// `socket` is listening, does not block, and outlives the acceptor. A peer has `timeout` to send
  /// its request. Throws Error.
  Acceptor(TransportHost& adapter, int socket, Qualifier qualifier, Clock::duration timeout,
           Accept accept);

 private:
  struct Entry {
    Entry(Acceptor& acceptor, std::unique_ptr<Pending> accepted) noexcept;

    std::unique_ptr<Pending> connection;
    Deadline accepted_at = Clock::now();
    Watch watch;
    std::list<Entry>::iterator position;
  };

  void accept_one() noexcept;
  void add(std::unique_ptr<Pending> connection);
  /// True once the entry is finished with.
  static bool read_request(Entry& entry) noexcept;
  /// Drops the oldest pending connection, unless it is too young for that.
  bool evict() noexcept;
  void drop_oldest(const char* cause) noexcept;
  void expire() noexcept;
  void report_shortage(int error) noexcept;
  void back_off() noexcept;
  void resume() noexcept;

  TransportHost& adapter_;
  int socket_;
  Qualifier qualifier_;
  Clock::duration timeout_;
  Accept accept_;
  std::size_t max_pending_;
  bool shortage_reported_ = false;
  /// Oldest first.
  std::list<Entry> pending_;
  Watch watch_;
  Timer back_off_timer_;
  Timer expiry_timer_;
};

}  // namespace dapl::soft
