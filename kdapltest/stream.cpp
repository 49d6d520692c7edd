#include "kdapltest/stream.hpp"

#include <algorithm>
#include <utility>

namespace kdapltest {
namespace {

uint32_t batch_size(const Stream& test) { return std::max(test.depth() / 4, 1U); }
uint32_t window_size(const Stream& test) { return test.depth() / batch_size(test); }

EndpointSizes sizes_for(const Stream& test, const Operation& operation, Side side) {
  // One message for each batch of the window, and the key.
  const uint32_t messages = window_size(test) + 1;
  EndpointSizes sizes{.receives = messages, .requests = messages};
  if (operation.initiator == side) {
    sizes.requests += test.depth();
  } else if (operation.transfer == Transfer::send) {
    sizes.receives += test.depth();
  }
  sizes.make_room_for(operation);
  return sizes;
}

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return Seconds(to - from).count();
}

}  // namespace

StreamWorker::StreamWorker(const std::string& adapter, Side side, const Stream& test,
                           size_t connection)
    : Worker(adapter, side, sizes_for(test, test.operation_on(connection), side), 1),
      test_(test),
      operation_(test.operation_on(connection)),
      key_(make_buffer(wire::key_size)),
      data_(make_buffer(operation_, side)),
      acknowledgement_(make_buffer(0U)) {
  while (window_.size() < window_size(test)) window_.push_back({make_buffer(wire::batch_end_size)});
  if (operation_.initiator == side) {
    endpoint(0).post_receive(key_);
  } else {
    for (uint64_t batch = 0; batch < window_.size(); ++batch) post_receives(batch);
  }
}

void StreamWorker::run(std::endian peer_order, const WaitLimits& wait_limits) {
  const bool initiator = operation_.initiator == side();
  if (initiator) {
    await_each("the peer's key", wait_limits, [](Endpoint& each) { return each.has_received(1); });
    remote_key_ = wire::decode_key(key_.bytes(), peer_order);
    messages_taken_ = 1;
  } else {
    wire::encode_key(data_.key(), std::endian::native, key_.bytes());
    endpoint(0).post_send(key_);
  }
  record(0);
  deadline_ = Clock::now() + test_.duration;
  run_timed("the stream", wait_limits, test_.poll,
            [&] { return initiator ? advance_initiator() : advance_target(); });
  close(wait_limits);
}

StreamWorker::Progress StreamWorker::arrived() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

void StreamWorker::record(uint64_t operations) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  progress_ = {progress_.start.value_or(now), operations, now};
}

uint64_t StreamWorker::operations_in(uint64_t batch) const {
  const uint64_t size = batch_size(test_);
  if (test_.duration.count() != 0) return size;
  return std::min(size, test_.iterations - std::min<uint64_t>(batch * size, test_.iterations));
}

bool StreamWorker::advance_initiator() {
  while (acknowledged_ < ended_ && endpoint(0).has_received(messages_taken_ + 1)) {
    ++messages_taken_;
    const wire::BatchEnd& end = slot(acknowledged_++).end;
    record(end.operations);
    if (end.last) return true;
  }
  post_batch_ends();
  while (!posted_last_ && posted_ - acknowledged_ < window_.size() &&
         endpoint(0).has_completed(slot(posted_).requests_through_end)) {
    post_batch();
    post_batch_ends();
  }
  return false;
}

void StreamWorker::post_batch() {
  const uint64_t count = operations_in(posted_);
  for (uint64_t done = 0; done < count; ++done) {
    endpoint(0).post(operation_.transfer, data_, remote_key_);
  }
  posted_last_ =
      test_.duration.count() != 0 ? Clock::now() >= deadline_ : operations_in(posted_ + 1) == 0;
  Batch& batch = slot(posted_);
  batch.end = {posted_++ * batch_size(test_) + count, posted_last_};
  batch.requests_through_operations = endpoint(0).posted_requests();
}

void StreamWorker::post_batch_ends() {
  // A send arrives after the sends and writes before it, but can overtake the answer to a read.
  const bool answered = operation_.transfer == Transfer::rdma_read || operation_.is_atomic();
  for (; ended_ < posted_; ++ended_) {
    Batch& batch = slot(ended_);
    if (answered && !endpoint(0).has_completed(batch.requests_through_operations)) return;
    wire::encode_batch_end(batch.end, batch.message.bytes());
    endpoint(0).post_receive(acknowledgement_);
    endpoint(0).post_send(batch.message);
    batch.requests_through_end = endpoint(0).posted_requests();
  }
}

bool StreamWorker::advance_target() {
  for (;;) {
    Batch& batch = slot(acknowledged_);
    const uint64_t sends = operation_.transfer == Transfer::send ? operations_in(acknowledged_) : 0;
    if (!endpoint(0).has_received(messages_taken_ + sends + 1) ||
        !endpoint(0).has_completed(batch.requests_through_end)) {
      return false;
    }
    messages_taken_ += sends + 1;
    const wire::BatchEnd end = wire::decode_batch_end(batch.message.bytes());
    record(end.operations);
    if (!end.last) post_receives(acknowledged_ + window_.size());
    endpoint(0).post_send(acknowledgement_);
    batch.requests_through_end = endpoint(0).posted_requests();
    ++acknowledged_;
    if (end.last) return true;
  }
}

void StreamWorker::post_receives(uint64_t batch) {
  const uint64_t count = operations_in(batch);
  if (count == 0) return;
  if (operation_.transfer == Transfer::send) {
    for (uint64_t done = 0; done < count; ++done) endpoint(0).post_receive(data_);
  }
  endpoint(0).post_receive(slot(batch).message);
}

bool StreamMeter::sample() {
  const Clock::time_point now = Clock::now();
  Clock::time_point start = now;
  StreamRates rates{.from = result_.intervals.empty() ? 0 : result_.intervals.back().to};
  for (size_t index = 0; index < workers_.size(); ++index) {
    const StreamWorker::Progress current = workers_[index].arrived();
    if (!current.start) continue;
    start = std::min(start, *current.start);
    const StreamWorker::Progress before = std::exchange(previous_[index], current);
    if (current.operations == before.operations) continue;
    // Arrivals are known a batch at a time, so divide by the time between them and not by a second.
    rates.operations_per_second.at(static_cast<size_t>(workers_[index].source())) +=
        static_cast<double>(current.operations - before.operations) /
        seconds_between(before.start ? before.time : *current.start, current.time);
  }
  if (start == now) return false;
  rates.to = seconds_between(start, now);
  result_.intervals.push_back(rates);
  return true;
}

StreamResult StreamMeter::finish() {
  for (const Side source : {Side::client, Side::server}) {
    uint64_t operations = 0;
    Clock::time_point start = Clock::time_point::max();
    Clock::time_point end = Clock::time_point::min();
    for (const StreamWorker& worker : workers_) {
      const StreamWorker::Progress progress = worker.arrived();
      if (worker.source() != source || !progress.start) continue;
      operations += progress.operations;
      start = std::min(start, *progress.start);
      end = std::max(end, progress.time);
    }
    if (operations == 0) continue;
    const double seconds = seconds_between(start, end);
    result_.operations += operations;
    result_.total.to = std::max(result_.total.to, seconds);
    result_.total.operations_per_second.at(static_cast<size_t>(source)) =
        static_cast<double>(operations) / seconds;
  }
  return result_;
}

}  // namespace kdapltest
