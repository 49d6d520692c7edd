#include "kdapltest/performance.hpp"

#include <algorithm>
#include <ctime>

namespace kdapltest {
namespace {

constexpr uint32_t default_pipeline = 256;

EndpointSizes sizes_for(const Performance& test, Side side) {
  EndpointSizes sizes;
  if (side == Side::client) {
    sizes.requests = test.pipeline;
    sizes.make_room_for(test.operation);
  }
  return sizes;
}

}  // namespace

Performance with_pipeline(Performance test, const Adapter& adapter) {
  const DAT_IA_ATTR& limits = adapter.attributes();
  const auto other_events = static_cast<DAT_COUNT>(EndpointSizes{}.events());
  const auto most =
      static_cast<uint32_t>(std::min(limits.max_dto_per_ep, limits.max_evd_qlen - other_events));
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
    endpoint(0).post_send(message_out_);
  }
  close(wait_limits);
}

void PerformanceWorker::post() { endpoint(0).post(test_.operation.transfer, data_, remote_key_); }

void PerformanceWorker::time_pipelined(const WaitLimits& wait_limits) {
  uint64_t posted = 0;
  uint64_t completed = 0;
  const std::clock_t cpu_start = std::clock();
  const Clock::time_point start = Clock::now();
  run_timed("a pipelined operation", wait_limits, test_.poll, [&] {
    while (completed < posted && endpoint(0).has_completed(completed + 1)) ++completed;
    for (; posted < test_.iterations && posted - completed < test_.pipeline; ++posted) post();
    set_progress(completed);
    if (completed < test_.iterations) return false;
    result_.seconds = Seconds(Clock::now() - start).count();
    result_.cpu_percent =
        100.0 * static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC / result_.seconds;
    return true;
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
    return false;
  });
}

}  // namespace kdapltest
