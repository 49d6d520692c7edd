#include "kdapltest/transaction.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace kdapltest {
namespace {

EndpointSizes sizes_for(const Transaction& test) {
  const std::vector<Operation> steps = test.steps();
  // One for each step, and two for keys and barriers.
  const auto depth = static_cast<uint32_t>(steps.size() + 2);
  EndpointSizes sizes{.receives = depth, .requests = depth};
  for (const Operation& step : steps) sizes.make_room_for(step);
  return sizes;
}

std::byte pattern_of(uint32_t iteration) { return static_cast<std::byte>(iteration + 1); }

bool holds_only(std::span<const std::byte> bytes, std::byte value) {
  return bytes.empty() ||
         (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace

TransactionWorker::TransactionWorker(const std::string& adapter, Side side, const Transaction& test)
    : Worker(adapter, side, sizes_for(test), test.endpoints_per_thread),
      test_(test),
      steps_(test.steps()),
      result_{test} {
  for (size_t index = 0; index < test.endpoints_per_thread; ++index)
    add_connection(endpoint(index));
  if (test_.validate) fill_sources(0);
}

bool TransactionWorker::receives(const Operation& step) const {
  return step.transfer == Transfer::send && step.initiator != side();
}

void TransactionWorker::add_connection(Endpoint& endpoint) {
  Connection connection{endpoint, make_buffer(wire::key_table_size),
                        make_buffer(wire::key_table_size), make_buffer(wire::barrier_size),
                        make_buffer(wire::barrier_size)};
  for (const Operation& step : steps_) {
    Buffer& buffer = make_buffer(step, side());
    if (step.transfer != Transfer::send && step.initiator != side()) {
      wire::encode_key(
          buffer.key(), std::endian::native,
          connection.keys_out.bytes().subspan(connection.buffers.size() * wire::key_size));
    }
    connection.buffers.push_back(&buffer);
  }
  endpoint.post_receive(connection.keys_in);
  endpoint.post_receive(connection.barrier_in);
  connections_.push_back(std::move(connection));
}

void TransactionWorker::after_connect(size_t index, const WaitLimits& wait_limits) {
  Connection& connection = connections_[index];
  if (side() == Side::client) connection.endpoint.post_send(connection.keys_out);
  events().drive("the peer's keys", wait_limits,
                 [&connection] { return connection.endpoint.has_received(1); });
  if (side() == Side::server) connection.endpoint.post_send(connection.keys_out);
}

void TransactionWorker::run(std::endian peer_order, const WaitLimits& wait_limits) {
  for (Connection& connection : connections_) {
    for (size_t step = 0; step < steps_.size(); ++step) {
      connection.remote_keys.push_back(
          wire::decode_key(connection.keys_in.bytes().subspan(step * wire::key_size), peer_order));
      if (receives(steps_[step])) connection.endpoint.post_receive(*connection.buffers[step]);
    }
  }
  pass_barrier("the start of the test", wait_limits);
  await_each("the start of the test", wait_limits, [](Endpoint& each) { return each.idle(); });

  result_.start = result_.end = Clock::now();
  start_step();
  run_timed("a transfer", wait_limits, test_.poll, [this] { return advance(); });

  // The server's closing message shows that the client's last send has arrived.
  if (side() == Side::client) flush_last_writes(wait_limits);
  pass_barrier("the end of the test", wait_limits);
  result_.end = Clock::now();
  close(wait_limits);
}

void TransactionWorker::pass_barrier(std::string_view what, const WaitLimits& wait_limits) {
  const auto send = [this] {
    for (Connection& connection : connections_)
      connection.endpoint.post_send(connection.barrier_out);
  };
  if (side() == Side::server) send();
  ++messages_due_;
  await_each(what, wait_limits,
             [this](Endpoint& each) { return each.has_received(messages_due_); });
  if (side() == Side::client) send();
}

void TransactionWorker::flush_last_writes(const WaitLimits& wait_limits) {
  // There is one, since each side has a send.
  size_t last = steps_.size() - 1;
  while (steps_[last].initiator != Side::client) --last;
  if (steps_[last].transfer != Transfer::rdma_write) return;
  Buffer& empty = make_buffer(0U);
  for (Connection& each : connections_) each.endpoint.post_flush(empty, each.remote_keys[last]);
  await_each("the last write", wait_limits, [](Endpoint& each) { return each.idle(); });
}

bool TransactionWorker::advance() {
  for (;;) {
    for (; first_unfinished_ < connections_.size(); ++first_unfinished_) {
      if (!step_done(connections_[first_unfinished_])) return false;
    }
    finish_step();
    if (++step_ == steps_.size()) {
      const Clock::time_point now = Clock::now();
      result_.iteration_times.add(now - std::exchange(result_.end, now));
      set_progress(++iteration_);
      if (iteration_ == test_.iterations) return true;
      step_ = 0;
    }
    start_step();
  }
}

void TransactionWorker::start_step() {
  const Operation& step = steps_[step_];
  first_unfinished_ = 0;
  if (receives(step)) ++messages_due_;
  for (Connection& connection : connections_) {
    // Every receive of this iteration is posted by now, so the closing barrier's comes after them.
    if (step_ == 0 && last_iteration()) connection.endpoint.post_receive(connection.barrier_in);
    if (step.initiator == side())
      connection.endpoint.post(step.transfer, *connection.buffers[step_],
                               connection.remote_keys[step_]);
  }
}

bool TransactionWorker::step_done(const Connection& connection) const {
  const Operation& step = steps_[step_];
  if (receives(step))
    return connection.endpoint.has_received(messages_due_) && connection.endpoint.idle();
  return step.initiator != side() || step.reap_late || connection.endpoint.idle();
}

void TransactionWorker::finish_step() {
  const Operation& step = steps_[step_];
  const size_t own_steps = test_.operations.size();
  const bool read_here = step.transfer == Transfer::rdma_read && step.initiator == side();
  if (test_.validate && step_ < own_steps && (receives(step) || read_here)) validate(step_);

  if (receives(step) && !last_iteration()) {
    for (Connection& connection : connections_)
      connection.endpoint.post_receive(*connection.buffers[step_]);
  }

  // The first added message that a side receives tells it that the peer's RDMA is over, and the
  // peer then waits for its answer.
  if (test_.validate && step_ == own_steps + (side() == Side::client ? 0 : 1)) {
    for (size_t index = 0; index < own_steps; ++index) {
      if (steps_[index].transfer == Transfer::rdma_write && steps_[index].initiator != side())
        validate(index);
    }
    fill_sources(iteration_ + 1);
  }
}

void TransactionWorker::fill_sources(uint32_t iteration) {
  for (const Connection& connection : connections_) {
    for (size_t step = 0; step < test_.operations.size(); ++step) {
      const std::span bytes = connection.buffers[step]->bytes();
      if (steps_[step].source() == side())
        std::fill(bytes.begin(), bytes.end(), pattern_of(iteration));
    }
  }
}

void TransactionWorker::validate(size_t step) const {
  const std::byte expected = pattern_of(iteration_);
  for (size_t index = 0; index < connections_.size(); ++index) {
    const std::span bytes = connections_[index].buffers[step]->bytes();
    if (holds_only(bytes, expected)) continue;
    size_t offset = 0;
    while (offset + 1 < bytes.size() && bytes[offset] == expected) ++offset;
    throw Failure(
        "validation", "",
        fmt::format("data mismatch in \"{}\", iteration {}, endpoint {}: byte {} is {}, not {}",
                    describe(steps_[step]), iteration_ + 1, index + 1, offset,
                    std::to_integer<int>(bytes[offset]), std::to_integer<int>(expected)));
  }
}

}  // namespace kdapltest
