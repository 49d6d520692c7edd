// What the machine can do with no library in the way.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "dapl/progress/lock.hpp"
#include "test/bench/benchmarks.hpp"
#include "test/bench/payload.hpp"

namespace dapple::bench {
namespace {

/// Repeats a non-blocking call until it has something to say.
int spin(const char* name, auto call) {
  for (;;) {
    const long result = call();
    if (result >= 0 || errno != EAGAIN) return check_system(result, name);
  }
}

class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(check_system(descriptor, "socket")) {
    const int on = 1;
    setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  void send_all(Bytes bytes) const {
    while (!bytes.empty()) {
      bytes = bytes.subspan(spin("send", [&] {
        return send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      }));
    }
  }

  /// Returns false if the peer closed first.
  bool receive_all(Bytes bytes) const {
    while (!bytes.empty()) {
      const int got =
          spin("recv", [&] { return recv(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT); });
      if (got == 0) return false;
      bytes = bytes.subspan(got);
    }
    return true;
  }

 private:
  int descriptor_;
};

/// Makes loopback connections from the leader to the other rank.
class Rendezvous {
 public:
  explicit Rendezvous(Team& team) : leads_(team.leads()) {
    socklen_t length = sizeof address_;
    check_system(bind(listener_.descriptor(), address(), length), "bind");
    check_system(listen(listener_.descriptor(), SOMAXCONN), "listen");
    check_system(getsockname(listener_.descriptor(), address(), &length), "getsockname");
    address_.sin_port = team.from(1, address_.sin_port);
  }

  int join() {
    if (!leads_) {
      return spin("accept", [&] { return accept(listener_.descriptor(), nullptr, nullptr); });
    }
    const int descriptor = check_system(socket(AF_INET, SOCK_STREAM, 0), "socket");
    check_system(connect(descriptor, address(), sizeof address_), "connect");
    return descriptor;
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  bool leads_;
  Socket listener_{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

}  // namespace

void socket_latency(Team& team, const Options& options) {
  const Socket socket(Rendezvous(team).join());
  const HeapBuffer out(options.size);
  const HeapBuffer in(options.size);
  const double round_trip = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      if (team.leads()) socket.send_all(out.bytes());
      require(socket.receive_all(in.bytes()), "the peer closed");
      if (!team.leads()) socket.send_all(out.bytes());
    }
  });
  team.report({{"seconds", round_trip / 2}});
}

void socket_stream(Team& team, const Options& options) {
  const Socket socket(Rendezvous(team).join());
  const HeapBuffer buffer(options.size);
  const double each = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      if (team.leads()) {
        socket.send_all(buffer.bytes());
      } else {
        require(socket.receive_all(buffer.bytes()), "the peer closed");
      }
    }
    team.barrier();
  });
  team.report({{"seconds", each}});
}

void socket_connect_rate(Team& team, const Options& options) {
  Rendezvous rendezvous(team);
  // As with DAT, the acceptor ends the connection, and each end waits until it has seen it end.
  const auto work = [&](std::size_t count) {
    for (std::byte unused[1]; count > 0; --count) {
      const Socket socket(rendezvous.join());
      if (!team.leads()) shutdown(socket.descriptor(), SHUT_WR);
      require(!socket.receive_all(unused), "the peer sent data");
    }
  };
  team.time(20, work);
  team.report({{"seconds", team.time(std::max<std::size_t>(options.count, 1), work)}});
}

void cache_line_latency(Team& team, const Options& options) {
  const auto line_of = [&](std::size_t rank) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(&team.scratch()[rank * 256]));
  };
  const auto mine = line_of(team.rank());
  const auto theirs = line_of(1 - team.rank());
  std::uint64_t number = 0;
  const double round_trip = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      ++number;
      if (team.leads()) mine.store(number, std::memory_order_release);
      while (theirs.load(std::memory_order_acquire) != number) dapl::relax();
      if (!team.leads()) mine.store(number, std::memory_order_release);
    }
  });
  team.report({{"seconds", round_trip / 2}});
}

void cross_process_write_latency(Team& team, const Options& options) {
  prctl(PR_SET_PTRACER, getppid());  // Yama lets only ancestors copy, unless it is told otherwise.
  const HeapBuffer word(word_size);
  const std::atomic_ref mine(*reinterpret_cast<std::uint64_t*>(word.bytes().data()));
  const pid_t peer = team.swap(getpid());
  std::uint64_t number = 0;
  const iovec from{&number, word_size};
  const iovec to{team.swap(word.bytes().data()), word_size};
  const auto write = [&] {
    check_system(process_vm_writev(peer, &from, 1, &to, 1, 0), "process_vm_writev");
  };
  const double round_trip = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      ++number;
      if (team.leads()) write();
      while (mine.load(std::memory_order_acquire) != number) dapl::relax();
      if (!team.leads()) write();
    }
  });
  team.report({{"seconds", round_trip / 2}});
}

void copy_stream(Team& team, const Options& options) {
  const HeapBuffer from(options.size);
  const HeapBuffer to(options.size);
  const double each = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      std::memcpy(to.bytes().data(), from.bytes().data(), options.size);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // or all but one copy is dropped
    }
  });
  team.report({{"seconds", each}});
}

}  // namespace dapple::bench
