#include "kdapltest/transaction.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace kdapltest {
namespace {

LinkShape shape_for(const Transaction& test) {
  const std::vector<Operation> steps = test.steps();
  // One for each step, and two for keys and barriers.
  const auto depth = static_cast<uint32_t>(steps.size() + 2);
  LinkShape shape{.receives = depth, .requests = depth};
  for (const Operation& step : steps) shape.make_room_for(step);
  return shape;
}

std::byte pattern_of(uint32_t iteration) { return static_cast<std::byte>(iteration + 1); }

bool holds_only(std::span<const std::byte> bytes, std::byte value) {
  return bytes.empty() ||
         (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace

TransactionParty::TransactionParty(const std::string& adapter, Side side, const Transaction& test)
    : Party(adapter, side, shape_for(test), test.endpoints_per_thread),
      test_(test),
      steps_(test.steps()),
      result_{test} {
  for (size_t index = 0; index < test.endpoints_per_thread; ++index) add_lane(link(index));
  if (test_.validate) fill_sources(0);
}

bool TransactionParty::receives(const Operation& step) const {
  return step.transfer == Transfer::send && step.initiator != side();
}

void TransactionParty::add_lane(Link& link) {
  Lane lane{link, make_buffer(wire::key_table_size), make_buffer(wire::key_table_size),
            make_buffer(wire::barrier_size), make_buffer(wire::barrier_size)};
  for (const Operation& step : steps_) {
    Buffer& buffer = make_buffer(step, side());
    if (step.transfer != Transfer::send && step.initiator != side()) {
      wire::encode_key(buffer.key(), std::endian::native,
                       lane.keys_out.bytes().subspan(lane.buffers.size() * wire::key_size));
    }
    lane.buffers.push_back(&buffer);
  }
  link.post_receive(lane.keys_in);
  link.post_receive(lane.barrier_in);
  lanes_.push_back(std::move(lane));
}

void TransactionParty::greet(size_t index, const Patience& patience) {
  Lane& lane = lanes_[index];
  if (side() == Side::client) lane.link.post_send(lane.keys_out);
  events().drive("the peer's keys", patience, [&lane] { return lane.link.has_received(1); });
  if (side() == Side::server) lane.link.post_send(lane.keys_out);
}

void TransactionParty::run(std::endian peer_order, const Patience& patience) {
  for (Lane& lane : lanes_) {
    for (size_t step = 0; step < steps_.size(); ++step) {
      lane.remote_keys.push_back(
          wire::decode_key(lane.keys_in.bytes().subspan(step * wire::key_size), peer_order));
      if (receives(steps_[step])) lane.link.post_receive(*lane.buffers[step]);
    }
  }
  pass_barrier("the start of the test", patience);
  await_each("the start of the test", patience, [](Link& each) { return each.idle(); });

  result_.start = result_.end = Clock::now();
  start_step();
  run_timed("a transfer", patience, test_.poll, [this] { return advance(); });

  pass_barrier("the end of the test", patience);
  close(patience);
}

void TransactionParty::pass_barrier(std::string_view what, const Patience& patience) {
  const auto send = [this] {
    for (Lane& lane : lanes_) lane.link.post_send(lane.barrier_out);
  };
  if (side() == Side::server) send();
  ++messages_due_;
  await_each(what, patience, [this](Link& each) { return each.has_received(messages_due_); });
  if (side() == Side::client) send();
}

bool TransactionParty::advance() {
  for (;;) {
    for (; lagging_ < lanes_.size(); ++lagging_) {
      if (!step_done(lanes_[lagging_])) return false;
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

void TransactionParty::start_step() {
  const Operation& step = steps_[step_];
  lagging_ = 0;
  if (receives(step)) ++messages_due_;
  for (Lane& lane : lanes_) {
    // Every receive of this iteration is posted by now, so the closing barrier's comes after them.
    if (step_ == 0 && last_iteration()) lane.link.post_receive(lane.barrier_in);
    if (step.initiator == side())
      lane.link.post(step.transfer, *lane.buffers[step_], lane.remote_keys[step_]);
  }
}

bool TransactionParty::step_done(const Lane& lane) const {
  const Operation& step = steps_[step_];
  if (receives(step)) return lane.link.has_received(messages_due_) && lane.link.idle();
  return step.initiator != side() || step.reap_late || lane.link.idle();
}

void TransactionParty::finish_step() {
  const Operation& step = steps_[step_];
  const size_t own_steps = test_.operations.size();
  const bool read_here = step.transfer == Transfer::rdma_read && step.initiator == side();
  if (test_.validate && step_ < own_steps && (receives(step) || read_here)) validate(step_);

  if (receives(step) && !last_iteration()) {
    for (Lane& lane : lanes_) lane.link.post_receive(*lane.buffers[step_]);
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

void TransactionParty::fill_sources(uint32_t iteration) {
  for (const Lane& lane : lanes_) {
    for (size_t step = 0; step < test_.operations.size(); ++step) {
      const std::span bytes = lane.buffers[step]->bytes();
      if (steps_[step].source() == side())
        std::fill(bytes.begin(), bytes.end(), pattern_of(iteration));
    }
  }
}

void TransactionParty::validate(size_t step) const {
  const std::byte expected = pattern_of(iteration_);
  for (size_t index = 0; index < lanes_.size(); ++index) {
    const std::span bytes = lanes_[index].buffers[step]->bytes();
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
