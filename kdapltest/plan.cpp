#include "kdapltest/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace kdapltest {
namespace {

// Allowances for the queues and small buffers that come with an endpoint and with an operation.
constexpr uint64_t endpoint_overhead = 16384;
constexpr uint64_t operation_overhead = 1024;
constexpr uint64_t segment_overhead = 32;

void check_count(const char* what, uint64_t count, uint64_t limit) {
  if (count == 0 || count > limit) {
    throw BadInput(
        fmt::format("the number of {} must be from 1 to {}, not {}", what, limit, count));
  }
}

void check_operation(const Operation& operation) {
  check_count("segments", operation.segments, max_segments);
  if (operation.is_atomic() && (operation.segment_size != atomic_size || operation.segments != 1)) {
    throw BadInput("an atomic operation acts on one segment of 8 bytes");
  }
  if (operation.bytes() > max_operation_bytes) {
    throw BadInput(fmt::format("\"{}\" moves {}; the limit for one operation is {}",
                               describe(operation), size_text(operation.bytes()),
                               size_text(max_operation_bytes)));
  }
}

void check_transaction(const Transaction& test) {
  check_count("iterations", test.iterations, UINT32_MAX);
  check_count("threads", test.threads, max_threads);
  check_count("endpoints", uint64_t{test.threads} * test.endpoints_per_thread, max_endpoints);
  const std::vector<Operation> steps = test.steps();
  check_count("operations, counting the three that validation adds,", steps.size(), max_operations);
  for (const Operation& step : steps) check_operation(step);

  // These sends are the test's only flow control.
  for (const Side side : {Side::client, Side::server}) {
    const auto sends = [side](const Operation& step) {
      return step.initiator == side && step.transfer == Transfer::send;
    };
    if (std::none_of(steps.begin(), steps.end(), sends)) {
      throw BadInput(
          fmt::format("a transaction needs a \"{} SR\" operation, or -V", name_of(side)));
    }
  }
}

void check_duration(std::chrono::milliseconds duration) {
  if (duration > max_duration) {
    throw BadInput(fmt::format("a test may last at most {} s", max_duration.count()));
  }
}

void check_stream(const Stream& test) {
  check_count("iterations", test.iterations, UINT32_MAX);
  check_duration(test.duration);
  check_count("streams", test.streams, max_streams);
  check_operation(test.operation);
  check_count("operations in flight", test.depth(), max_stream_pipeline);
}

uint64_t footprint(const Operation& operation) {
  return operation.bytes() + operation_overhead + operation.segments * segment_overhead;
}

}  // namespace

const char* name_of(Side side) { return side == Side::client ? "client" : "server"; }

const char* name_of(Transfer transfer) {
  constexpr std::array names{"RR", "RW", "SR", "FA", "CS"};
  return static_cast<size_t>(transfer) < names.size() ? names[static_cast<size_t>(transfer)] : "?";
}

std::string size_text(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB"};
  size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{} {}", bytes, units[unit]);
}

Side Operation::source() const {
  if (transfer != Transfer::rdma_read) return initiator;
  return initiator == Side::client ? Side::server : Side::client;
}

std::string describe(const Operation& operation) {
  return fmt::format("{} {} {} {}{}", name_of(operation.initiator), name_of(operation.transfer),
                     operation.segment_size, operation.segments, operation.reap_late ? " -f" : "");
}

std::vector<Operation> Transaction::steps() const {
  std::vector<Operation> all = operations;
  if (validate) {
    for (const Side side : {Side::server, Side::client, Side::server}) all.push_back({side});
  }
  return all;
}

Operation Stream::operation_on(size_t connection) const {
  Operation result = operation;
  result.initiator = connection < streams ? Side::client : Side::server;
  return result;
}

uint32_t Stream::depth() const {
  // Enough to fill a fast link, and little enough to drain from a slow one soon after the end.
  constexpr uint64_t bytes_in_flight = 4 << 20;
  if (pipeline != 0) return pipeline;
  return std::clamp<uint64_t>(bytes_in_flight / std::max<uint64_t>(operation.bytes(), 1), 4, 256);
}

bool is_extension(const Plan& plan) {
  if (const auto* test = std::get_if<Performance>(&plan)) return test->operation.is_atomic();
  return std::holds_alternative<Stream>(plan) || std::holds_alternative<PairTest>(plan);
}

void check(const Plan& plan) {
  if (const auto* transaction = std::get_if<Transaction>(&plan)) {
    check_transaction(*transaction);
  } else if (const auto* performance = std::get_if<Performance>(&plan)) {
    check_count("iterations", performance->iterations, UINT32_MAX);
    check_operation(performance->operation);
    if (performance->operation.transfer == Transfer::send) {
      throw BadInput("dapltest's performance test times RR or RW");
    }
  } else if (const auto* stream = std::get_if<Stream>(&plan)) {
    check_stream(*stream);
  } else if (const auto* pair = std::get_if<PairTest>(&plan)) {
    check_duration(pair->duration);
  }
}

Demand demand_of(const Plan& plan) {
  if (const auto* test = std::get_if<Transaction>(&plan)) {
    const uint64_t endpoints = uint64_t{test->threads} * test->endpoints_per_thread;
    uint64_t each = endpoint_overhead;
    for (const Operation& step : test->steps()) each += footprint(step);
    return {test->threads, endpoints, endpoints * each};
  }
  if (const auto* test = std::get_if<Performance>(&plan)) {
    return {1, 1, endpoint_overhead + footprint(test->operation)};
  }
  if (const auto* test = std::get_if<Stream>(&plan)) {
    const uint64_t queues = test->depth() * operation_overhead;
    const uint64_t count = test->connections();
    return {count, count, count * (endpoint_overhead + queues + footprint(test->operation))};
  }
  if (const auto* test = std::get_if<PairTest>(&plan)) return demand_of(test->stream());
  return {};
}

}  // namespace kdapltest
