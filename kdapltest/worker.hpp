// One thread's share of a test, on either side.
#pragma once

#include "kdapltest/endpoint.hpp"

namespace kdapltest {

/// Each worker opens the adapter for itself. That gives it its own upcall thread, and keeps a
/// server's clients from contending for one IA's lock.
class Worker {
 public:
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  /// A server's worker listens on one qualifier for each endpoint, counting from `first`.
  void listen(DAT_CONN_QUAL first, bool reserved);
  void stop_listening() { listeners_.clear(); }
  void accept(const WaitLimits& wait_limits);
  /// A client's worker connects to those qualifiers, counting from that of `destination`.
  void connect(Destination destination, std::string_view private_data,
               const WaitLimits& wait_limits);

  /// Runs the test on the connected endpoints, and closes them.
  virtual void run(std::endian peer_order, const WaitLimits& wait_limits) = 0;

  /// The iterations done so far. Any thread may ask.
  [[nodiscard]] uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }

 protected:
  Worker(const std::string& adapter, Side side, const EndpointSizes& sizes, size_t endpoints);

  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  [[nodiscard]] Side side() const { return side_; }
  [[nodiscard]] Endpoint& endpoint(size_t index) { return endpoints_[index]; }
  [[nodiscard]] Events& events() { return events_; }

  /// The buffer outlives the endpoints, as memory that is posted on them must.
  template <typename... Arguments>
  Buffer& make_buffer(const Arguments&... arguments) {
    return buffers_.emplace_back(adapter_, arguments...);
  }

  void set_progress(uint64_t iterations) { progress_.store(iterations, std::memory_order_relaxed); }
  void run_timed(std::string_view awaited, const WaitLimits& wait_limits, bool poll,
                 const Events::Step& step);
  /// Waits until `ready` has held for every endpoint.
  void await_each(std::string_view awaited, const WaitLimits& wait_limits,
                  const std::function<bool(Endpoint&)>& ready);
  /// The client, which sends the last message, closes first: so neither side's work is flushed.
  void close(const WaitLimits& wait_limits);

 private:
  /// The messages that the protocol exchanges on a new connection, before the next one is made.
  virtual void after_connect(size_t /*index*/, const WaitLimits& /*wait_limits*/) {}

  Side side_;
  Adapter adapter_;
  Events events_;
  std::deque<Buffer> buffers_;
  std::deque<Endpoint> endpoints_;
  DAT_CONN_QUAL first_qualifier_ = 0;
  bool reserved_ = false;
  std::vector<Handle> listeners_;
  std::atomic<uint64_t> progress_ = 0;
};

/// Calls `work(0)` to `work(count - 1)`, each on a thread of its own. The first to throw has the
/// others stopped through `stop`, and what it threw is rethrown once all have returned.
void run_in_parallel(size_t count, std::stop_source& stop, const std::function<void(size_t)>& work);

}  // namespace kdapltest
