// One thread's share of a test, on either side.
#pragma once

#include "kdapltest/link.hpp"

namespace kdapltest {

/// Each party opens the adapter for itself. That gives it its own upcall thread, and keeps a
/// server's clients out of each other's way.
class Party {
 public:
  Party(const Party&) = delete;
  Party& operator=(const Party&) = delete;
  virtual ~Party() = default;

  /// A server's party listens on one qualifier for each link, counting from `first`.
  void listen(DAT_CONN_QUAL first, bool reserved);
  void stop_listening() { listeners_.clear(); }
  void accept(const Patience& patience);
  /// A client's party connects to those qualifiers, counting from that of `destination`.
  void connect(Destination destination, std::string_view greeting, const Patience& patience);

  /// Runs the test on the connected links, and closes them.
  virtual void run(std::endian peer_order, const Patience& patience) = 0;

  /// The iterations done so far. Any thread may ask.
  [[nodiscard]] uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }

 protected:
  Party(const std::string& adapter, Side side, const LinkShape& shape, size_t links);

  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  [[nodiscard]] Side side() const { return side_; }
  [[nodiscard]] Link& link(size_t index) { return links_[index]; }
  [[nodiscard]] Events& events() { return events_; }

  /// Lives as long as the links do.
  template <typename... Arguments>
  Buffer& make_buffer(const Arguments&... arguments) {
    return buffers_.emplace_back(adapter_, arguments...);
  }

  void set_progress(uint64_t iterations) { progress_.store(iterations, std::memory_order_relaxed); }
  void run_timed(std::string_view awaited, const Patience& patience, bool poll,
                 const Events::Step& step);
  /// Waits until `ready` has held for every link.
  void await_each(std::string_view awaited, const Patience& patience,
                  const std::function<bool(Link&)>& ready);
  /// The client, which sends the last message, closes first: so neither side's work is flushed.
  void close(const Patience& patience);

 private:
  /// Whatever the protocol has follow each connection, before the next one is made.
  virtual void greet(size_t /*index*/, const Patience& /*patience*/) {}

  Side side_;
  Adapter adapter_;
  Events events_;
  std::deque<Buffer> buffers_;
  std::deque<Link> links_;
  DAT_CONN_QUAL first_qualifier_ = 0;
  bool reserved_ = false;
  std::vector<Handle> listeners_;
  std::atomic<uint64_t> progress_ = 0;
};

/// Calls `work(0)` to `work(count - 1)`, each on a thread of its own. The first to throw has the
/// others stopped through `stop`, and what it threw is rethrown once all have returned.
void run_in_parallel(size_t count, std::stop_source& stop, const std::function<void(size_t)>& work);

}  // namespace kdapltest
