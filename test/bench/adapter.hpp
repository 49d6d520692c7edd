// The DAT objects that every benchmark starts from. It is built once for uDAPL and once for kDAPL.
#pragma once

#ifdef BENCH_KDAPL
#include <dat2/kdat.h>
#endif

#include <dat2/dapple.hpp>
#include <deque>

#include "test/bench/payload.hpp"
#include "test/bench/team.hpp"

namespace dapple::bench {

enum class Waiting { poll, block };

/// The next event, which must be of this kind and no failure.
template <class Kind>
[[gnu::always_inline]] inline Kind next(const Evd& evd, [[maybe_unused]] Waiting waiting) {
#ifndef BENCH_KDAPL
  if (waiting == Waiting::block) return evd.wait().value().expect<Kind>();
#endif
  for (;;) {
    if (const auto event = evd.dequeue()) return event->expect<Kind>();
  }
}

/// Registered heap memory.
struct Buffer {
  Buffer(const Pz& pz, std::size_t size)
      : memory(size), bytes(memory.bytes()), lmr(pz, bytes, DAT_MEM_PRIV_ALL_FLAG) {}

  HeapBuffer memory;
  Bytes bytes;
  Lmr lmr;
  DAT_LMR_TRIPLET whole = lmr.segment(bytes);
};

/// Where an adapter listens.
struct Listener {
  Address address;
  DAT_CONN_QUAL qualifier;
};

/// An open IA with one PZ, one EVD for all completions, one for connections, and a listener.
class Adapter {
 public:
  explicit Adapter(const char* name, Waiting waiting = Waiting::poll);

  [[gnu::always_inline]] Completion next_completion() const {
    return next<Completion>(completions, waiting_);
  }

  [[nodiscard]] Evd create_completion_evd() const { return {ia, 8 * window, DAT_EVD_DTO_FLAG}; }
  /// An endpoint with the provider's default attributes.
  [[nodiscard]] Endpoint create_endpoint() const { return create_endpoint(completions); }
  [[nodiscard]] Endpoint create_endpoint(const Evd& evd) const {
    return {pz, evd, evd, connections_};
  }
  /// One with room for a stream of messages of `size` bytes.
  [[nodiscard]] Endpoint create_stream_endpoint(std::size_t size) const;

  [[nodiscard]] Listener listener() const { return {ia.address(), psp_.qualifier()}; }
  /// These return once the connection is up.
  void connect(const Endpoint& endpoint, const Listener& peer) const;
  void accept(const Endpoint& endpoint) const;
  /// Connects one of this adapter's endpoints to one of `other`, which may be this adapter too.
  void join(const Endpoint& mine, const Adapter& other, const Endpoint& theirs) const;
  void await(DAT_EVENT_NUMBER connection_event) const;

  Ia ia;
  Pz pz{ia};
  Evd completions = create_completion_evd();

 private:
  Waiting waiting_;
  Evd requests_{ia, Team::max_ranks, DAT_EVD_CR_FLAG};
  Evd connections_{ia, 16384, DAT_EVD_CONNECTION_FLAG};
  Psp psp_{ia, requests_};
};

/// Ends the measurement unless this transport carries the endpoint's connection.
void require_transport(const Endpoint& endpoint, std::string_view name);

/// One end of a two-rank measurement: an adapter, and a connected endpoint for messages of `size`.
class Pair {
 public:
  Pair(Team& team, const Options& options, Waiting waiting = Waiting::poll);
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  /// Waits for the peer, so that closing cannot break what it is still doing.
  ~Pair() { team.barrier(); }

  /// The leader connects, and the other rank accepts.
  void join(const Endpoint& another) const;
  /// Registers fresh heap memory that lasts as long as the pair.
  const Buffer& allocate(std::size_t size) { return buffers_.emplace_back(adapter.pz, size); }
  /// Both ranks call this with memory of one size, and each gets the other's.
  [[nodiscard]] DAT_RMR_TRIPLET swap(const Lmr& lmr, Bytes part) const {
    return team.swap(lmr.remote(part));
  }

 private:
  std::deque<Buffer> buffers_;  // declared first, so that it outlives the endpoint

 public:
  Team& team;
  Adapter adapter;
  Endpoint endpoint;

 private:
  Listener peer_;
};

}  // namespace dapple::bench
