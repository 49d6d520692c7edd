// The little that the benchmarks need of DAT. Any failure ends the measurement with a message.
// It is built once for uDAPL and once for kDAPL, and uses no extension, so that the same program
// can measure another implementation.
#pragma once

#ifdef BENCH_KDAPL
#include <dat2/kdat.h>
#else
#include <dat2/udat.h>
#endif

#include <cstdint>
#include <vector>

#include "test/bench/payload.hpp"
#include "test/bench/team.hpp"

namespace dapple::bench {

/// Operations in flight in a stream.
inline constexpr std::size_t window = 64;

[[noreturn]] void fail_call(DAT_RETURN code, const char* call);
[[noreturn]] void fail_event(const DAT_EVENT& event);

inline void check(DAT_RETURN code, const char* call) {
  if (code != DAT_SUCCESS) [[unlikely]] {
    fail_call(code, call);
  }
}

inline bool try_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT& event) {
  const DAT_RETURN code = dat_evd_dequeue(evd, &event);
  if (DAT_GET_TYPE(code) == DAT_QUEUE_EMPTY) return false;
  check(code, "dat_evd_dequeue");
  return true;
}

enum class Waiting { poll, block };

inline DAT_EVENT next_event(DAT_EVD_HANDLE evd, [[maybe_unused]] Waiting waiting) {
  DAT_EVENT event;
#ifndef BENCH_KDAPL
  if (waiting == Waiting::block) {
    DAT_COUNT more = 0;
    check(dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more), "dat_evd_wait");
    return event;
  }
#endif
  while (!try_dequeue(evd, event)) {
  }
  return event;
}

/// An operation that succeeded.
struct Completion {
  /// In the cookie of every receive, and of nothing else.
  static constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63;

  explicit Completion(const DAT_EVENT& event) {
    const auto& data = event.event_data.dto_completion_event_data;
    if (event.event_number != DAT_DTO_COMPLETION_EVENT || data.status != DAT_DTO_SUCCESS) {
      fail_event(event);
    }
    is_receive = (data.user_cookie.as_64 & receive_mark) != 0;
    tag = data.user_cookie.as_64 & ~receive_mark;
    length = data.transfered_length;
  }

  bool is_receive;
  std::uint64_t tag;
  std::size_t length;
};

/// An open IA with one PZ, one EVD for all completions, one for connections, and a listener.
/// Closing it frees whatever was made from it.
class Adapter {
 public:
  explicit Adapter(const char* name, Waiting waiting = Waiting::poll);
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;
  ~Adapter();

  Completion next_completion() { return Completion(next_event(completions, waiting_)); }

  /// An endpoint with the provider's default attributes.
  DAT_EP_HANDLE create_endpoint();
  /// One with room for a stream of messages of `size` bytes.
  DAT_EP_HANDLE create_stream_endpoint(std::size_t size);

  /// Both return once the connection is up. The peer is on this host, at this IA's address.
  void connect(DAT_EP_HANDLE endpoint, DAT_CONN_QUAL peer);
  void accept(DAT_EP_HANDLE endpoint);
  void await(DAT_EVENT_NUMBER connection_event);

  DAT_IA_HANDLE ia = nullptr;
  DAT_PZ_HANDLE pz = nullptr;
  DAT_EVD_HANDLE completions = nullptr;
  DAT_CONN_QUAL qualifier = 0;

 private:
  DAT_EVD_HANDLE create_evd(DAT_COUNT length, DAT_EVD_FLAGS flags) const;

  Waiting waiting_;
  DAT_EVD_HANDLE requests_ = nullptr;
  DAT_EVD_HANDLE connections_ = nullptr;
  DAT_IA_ADDRESS_PTR address_ = nullptr;
};

/// Registered memory, or a part of it.
struct Region {
  Region(const Adapter& adapter, Bytes memory);

  [[nodiscard]] Region part(std::size_t offset, std::size_t size) const {
    Region result = *this;
    result.bytes = bytes.subspan(offset, size);
    return result;
  }
  [[nodiscard]] DAT_LMR_TRIPLET segment() const {
    return {.virtual_address = reinterpret_cast<std::uintptr_t>(bytes.data()),
            .segment_length = static_cast<DAT_SEG_LENGTH>(bytes.size()),
            .lmr_context = local_key};
  }
  /// Both ranks of a pair call this with regions of one size; each gets the other's.
  [[nodiscard]] DAT_RMR_TRIPLET swap(Team& team) const;

  Bytes bytes;
  DAT_LMR_HANDLE lmr = nullptr;
  DAT_LMR_CONTEXT local_key = 0;
  DAT_RMR_CONTEXT remote_key = 0;
};

inline void post_receive(DAT_EP_HANDLE endpoint, const Region& to, std::uint64_t tag = 0) {
  DAT_LMR_TRIPLET segment = to.segment();
  check(dat_ep_post_recv(endpoint, 1, &segment, {.as_64 = tag | Completion::receive_mark},
                         DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_recv");
}

inline void post_send(DAT_EP_HANDLE endpoint, const Region& from) {
  DAT_LMR_TRIPLET segment = from.segment();
  check(dat_ep_post_send(endpoint, 1, &segment, {.as_64 = 0}, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_send");
}

inline void post_write(DAT_EP_HANDLE endpoint, const Region& from, DAT_RMR_TRIPLET to) {
  DAT_LMR_TRIPLET segment = from.segment();
  check(
      dat_ep_post_rdma_write(endpoint, 1, &segment, {.as_64 = 0}, &to, DAT_COMPLETION_DEFAULT_FLAG),
      "dat_ep_post_rdma_write");
}

inline void post_read(DAT_EP_HANDLE endpoint, const Region& to, DAT_RMR_TRIPLET from) {
  DAT_LMR_TRIPLET segment = to.segment();
  check(dat_ep_post_rdma_read(endpoint, 1, &segment, {.as_64 = 0}, &from,
                              DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_rdma_read");
}

/// One end of a two-rank measurement: an adapter, and a connected endpoint for messages of `size`.
class Pair {
 public:
  Pair(Team& team, const Options& options, Waiting waiting = Waiting::poll);
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  /// Waits for the peer, so that closing cannot break what it is still doing.
  ~Pair() { team.barrier(); }

  /// The leader connects, and the other rank accepts.
  void join(DAT_EP_HANDLE another);
  /// Registers fresh heap memory that lasts as long as the pair.
  Region allocate(std::size_t size);

 private:
  std::vector<HeapBuffer> buffers_;  // declared first, so that it outlives the adapter

 public:
  Team& team;
  Adapter adapter;
  DAT_EP_HANDLE endpoint;

 private:
  DAT_CONN_QUAL peer_;
};

}  // namespace dapple::bench
