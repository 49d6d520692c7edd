#include "kdapltest/performance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <deque>

namespace kdapltest {
namespace {

constexpr uint32_t default_pipeline = 256;

/// The operations between two checkpoints, at which the result so far is brought up to date. So
/// many that the flush before each costs nothing, and so few that Ctrl-C loses little.
uint64_t checkpoint_interval(const Operation& operation) {
  constexpr uint64_t bytes = 1 << 20;
  return std::clamp<uint64_t>(bytes / std::max<uint64_t>(operation.bytes(), 1), 1, 1024);
}

EndpointSizes sizes_for(const Performance& test, Side side) {
  EndpointSizes sizes;
  if (side == Side::client) {
    const uint64_t flushes = test.pipeline / checkpoint_interval(test.operation) + 2;
    sizes.requests = test.pipeline + flushes;
    sizes.make_room_for(test.operation);
  }
  return sizes;
}

}  // namespace

Performance with_pipeline(Performance test, const Adapter& adapter) {
  const DAT_IA_ATTR& limits = adapter.attributes();
  const auto other_events = static_cast<DAT_COUNT>(EndpointSizes{}.events());
  const DAT_COUNT requests = std::min(limits.max_dto_per_ep, limits.max_evd_qlen - other_events);
  // Leave room for the flushes.
  const uint64_t interval = checkpoint_interval(test.operation);
  const auto most = static_cast<uint32_t>(
      std::max<uint64_t>(std::max(requests - 2, 0) * interval / (interval + 1), 1));
  test.pipeline =
      std::min({test.pipeline == 0 ? default_pipeline : test.pipeline, test.iterations, most});
  return test;
}

PerformanceWorker::PerformanceWorker(const std::string& adapter, Side side, const Performance& test)
    : Worker(adapter, side, sizes_for(test, side), 1),
      test_(test),
      message_out_(make_buffer(wire::key_size)),
      message_in_(make_buffer(wire::key_size)),
      data_(make_buffer(test.operation, side)),
      empty_(make_buffer(0U)),
      result_{test} {
  endpoint(0).post_receive(message_in_);
}

void PerformanceWorker::run(std::endian peer_order, const WaitLimits& wait_limits) {
  const auto has_message = [](Endpoint& each) { return each.has_received(1); };
  if (side() == Side::server) {
    wire::encode_key(data_.key(), std::endian::native, message_out_.bytes());
    endpoint(0).post_send(message_out_);
    // The target of RDMA sees no event, so here a busy client cannot be told from a silent one.
    await_each("the end of the test", {wait_limits.stop}, has_message);
  } else {
    await_each("the server's key", wait_limits, has_message);
    remote_key_ = wire::decode_key(message_in_.bytes(), peer_order);
    time_pipelined(wait_limits);
    time_singly(wait_limits);
    if (test_.operation.is_atomic()) check_atomics();
    endpoint(0).post_send(message_out_);
  }
  close(wait_limits);
}

void PerformanceWorker::post() { endpoint(0).post(test_.operation.transfer, data_, remote_key_); }

void PerformanceWorker::time_pipelined(const WaitLimits& wait_limits) {
  /// Once this many requests have completed, this many operations have arrived.
  struct Checkpoint {
    uint64_t requests;
    uint64_t operations;
  };
  std::deque<Checkpoint> checkpoints;
  const uint64_t interval = checkpoint_interval(test_.operation);
  Endpoint& connection = endpoint(0);
  uint64_t posted = 0;
  uint64_t next_checkpoint = std::min<uint64_t>(interval, test_.iterations);
  uint64_t completed_requests = 0;
  const auto in_flight = [&] {
    const uint64_t flushes = needs_flush() ? checkpoints.size() : 0;
    return connection.posted_requests() - completed_requests - flushes;
  };

  const std::clock_t cpu_start = std::clock();
  const Clock::time_point start = Clock::now();
  run_timed("a pipelined operation", wait_limits, test_.poll, [&] {
    while (completed_requests < connection.posted_requests() &&
           connection.has_completed(completed_requests + 1)) {
      ++completed_requests;
    }
    for (; !checkpoints.empty() && checkpoints.front().requests <= completed_requests;
         checkpoints.pop_front()) {
      result_.operations = checkpoints.front().operations;
      result_.seconds = Seconds(Clock::now() - start).count();
      result_.cpu_percent =
          100.0 * static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC / result_.seconds;
      set_progress(result_.operations);
    }
    while (posted < test_.iterations && in_flight() < test_.pipeline) {
      post();
      if (++posted < next_checkpoint) continue;
      if (needs_flush()) connection.post_flush(empty_, remote_key_);
      checkpoints.push_back({connection.posted_requests(), posted});
      next_checkpoint = std::min<uint64_t>(posted + interval, test_.iterations);
    }
    return result_.operations == test_.iterations;
  });
}

void PerformanceWorker::time_singly(const WaitLimits& wait_limits) {
  uint64_t posted = 0;
  Clock::time_point start;
  run_timed("an operation", wait_limits, test_.poll, [&] {
    if (!endpoint(0).idle()) return false;
    if (posted != 0) result_.latencies.add(Clock::now() - start);
    set_progress(test_.iterations + posted);
    if (posted == test_.iterations) return true;
    ++posted;
    start = Clock::now();
    post();
    result_.post_times.add(Clock::now() - start);
    if (needs_flush()) endpoint(0).post_flush(empty_, remote_key_);
    return false;
  });
}

void PerformanceWorker::check_atomics() {
  uint64_t fetched = 0;
  std::memcpy(&fetched, data_.bytes().data(), sizeof fetched);
  if (const uint64_t expected = endpoint(0).posted_atomics() - 1; fetched != expected) {
    throw Failure("validation", "",
                  fmt::format("the last atomic operation fetched {}, not {}", fetched, expected));
  }
}

}  // namespace kdapltest
