#include "kdapltest/report.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "kdapltest/console.hpp"
#include "kdapltest/json.hpp"

namespace kdapltest {
namespace {

constexpr double megabyte = 1e6;
/// What dapltest's performance test, alone, means by MB. Scripts read its numbers.
constexpr double mebibyte = 1 << 20;

constexpr std::string_view so_far_notice = "The results so far:";

struct Statistic {
  const char* name;
  double microseconds;
};

std::array<Statistic, 7> statistics_of(const Histogram& times, double scale = 1) {
  const auto at = [&](double percent) { return times.percentile_us(percent) * scale; };
  return {{{"mean", times.mean_us() * scale},
           {"min", at(0)},
           {"p50", at(50)},
           {"p90", at(90)},
           {"p99", at(99)},
           {"p99.9", at(99.9)},
           {"max", at(100)}}};
}

Json json_of(const Histogram& times, double scale = 1) {
  Json json;
  for (const auto& [name, value] : statistics_of(times, scale)) json[name] = value;
  return json;
}

/// On two lines, to fit 80 columns. `label` ends in a colon.
void print_times(std::string_view label, const Histogram& times) {
  if (times.count() == 0) return;
  const auto at = [&](double percent) { return times.percentile_us(percent); };
  print(fmt::format("{} mean {:.2f}, min {:.2f}, max {:.2f} us", label, times.mean_us(), at(0),
                    at(100)));
  print(fmt::format("{:{}} p50 {:.2f}, p90 {:.2f}, p99 {:.2f}, p99.9 {:.2f} us", "", label.size(),
                    at(50), at(90), at(99), at(99.9)));
}

double megabits(double bytes) { return bytes * 8 / 1e6; }

/// As the client sees it, over all endpoints.
struct Traffic {
  explicit Traffic(const TransactionResult& result) {
    const Transaction& test = result.test;
    const uint64_t rounds = result.iteration_times.count() * test.endpoints_per_thread;
    for (const Operation& step : test.steps()) {
      operations += rounds;
      total_for(step) += rounds * step.bytes();
    }
  }

  uint64_t& total_for(const Operation& step) {
    if (step.transfer == Transfer::send) return step.initiator == Side::client ? sent : received;
    return step.transfer == Transfer::rdma_read ? read : written;
  }

  uint64_t operations = 0;
  uint64_t sent = 0;
  uint64_t received = 0;
  uint64_t read = 0;
  uint64_t written = 0;
};

Json json_of(const TransactionResult& result) {
  const Transaction& test = result.test;
  const Traffic traffic(result);
  Json operations = Json::array();
  for (const Operation& each : test.operations) {
    operations.push_back({{"initiator", name_of(each.initiator)},
                          {"type", name_of(each.transfer)},
                          {"segment_size", each.segment_size},
                          {"segments", each.segments}});
  }
  return {{"iterations", test.iterations},
          {"threads", test.threads},
          {"endpoints_per_thread", test.endpoints_per_thread},
          {"validated", test.validate},
          {"polled", test.poll},
          {"transaction", operations},
          {"seconds", result.seconds()},
          {"operations", traffic.operations},
          {"bytes_sent", traffic.sent},
          {"bytes_received", traffic.received},
          {"bytes_read", traffic.read},
          {"bytes_written", traffic.written},
          {"iteration_us", json_of(result.iteration_times)}};
}

Json json_of(const PerformanceResult& result) {
  const Performance& test = result.test;
  return {{"type", name_of(test.operation.transfer)},
          {"segment_size", test.operation.segment_size},
          {"segments", test.operation.segments},
          {"iterations", test.iterations},
          {"pipeline", test.pipeline},
          {"polled", test.poll},
          {"operations", result.operations},
          {"seconds", result.seconds},
          {"cpu_percent", result.cpu_percent},
          {"operations_per_second", result.operations_per_second()},
          {"bytes_per_second", result.bytes_per_second()},
          {"latency_us", json_of(result.latencies)},
          {"post_us", json_of(result.post_times)}};
}

Json json_of(const StreamResult& result, const StreamRates& rates) {
  return {
      {"from_seconds", rates.from},
      {"to_seconds", rates.to},
      {"operations_per_second", rates.operations_per_second[0] + rates.operations_per_second[1]},
      {"bytes_per_second_out", result.bytes_per_second(rates, Side::client)},
      {"bytes_per_second_in", result.bytes_per_second(rates, Side::server)}};
}

Json json_of(const StreamResult& result) {
  const Stream& test = result.test;
  Json intervals = Json::array();
  for (const StreamRates& rates : result.intervals) intervals.push_back(json_of(result, rates));
  return {{"type", name_of(test.operation.transfer)},
          {"segment_size", test.operation.segment_size},
          {"segments", test.operation.segments},
          {"streams", test.streams},
          {"bidirectional", test.bidirectional},
          {"pipeline", test.depth()},
          {"polled", test.poll},
          {"operations", result.operations},
          {"total", json_of(result, result.total)},
          {"intervals", intervals}};
}

// The labels and columns of the next two are dapltest's, since scripts look for them.

void print_totals(const TransactionResult& result) {
  const Traffic traffic(result);
  const auto column = [](double value) { return fmt::format("{:10.2f}", value); };
  const auto volume = [&](uint64_t bytes) {
    const double megabytes = static_cast<double>(bytes) / megabyte;
    return fmt::format("{} MB - {} MB/Sec", column(megabytes),
                       column(megabytes / result.seconds()));
  };
  print(fmt::format("----- Stats ---- : {} threads, {} EPs", result.test.threads,
                    result.test.endpoints_per_thread));
  print(fmt::format("Total WQE        : {} WQE/Sec",
                    column(static_cast<double>(traffic.operations) / result.seconds())));
  print(fmt::format("Total Time       : {} sec", column(result.seconds())));
  print(fmt::format("Total Send       : {}", volume(traffic.sent)));
  print(fmt::format("Total Recv       : {}", volume(traffic.received)));
  print(fmt::format("Total RDMA Read  : {}", volume(traffic.read)));
  print(fmt::format("Total RDMA Write : {}", volume(traffic.written)));
  print("Units            : 1 MB = 1000000 B");
  print_times("Iteration Time   :", result.iteration_times);
  if (result.test.validate && !result.interrupted) print("Validation       : every byte was right");
}

void print_statistics(const PerformanceResult& result) {
  const Performance& test = result.test;
  const Operation& operation = test.operation;
  const std::string bandwidth = fmt::format("{:.2f}", result.bytes_per_second() / mebibyte);
  const double post_us = result.post_times.mean_us();
  const double latency_us = result.latencies.mean_us();
  print(fmt::format("Mode                 : {}", test.poll ? "polling" : "upcalls"));
  print(fmt::format("Operation Type       : {}", name_of(operation.transfer)));
  print(fmt::format("Number of Operations : {}", result.operations));
  print(fmt::format("Segment Size         : {} bytes", operation.segment_size));
  print(fmt::format("Number of Segments   : {}", operation.segments));
  print(fmt::format("Pipeline Length      : {}", test.pipeline));
  print(fmt::format("Total Time           : {:.4f} sec", result.seconds));
  print(fmt::format("CPU Utilization      : {:.1f}% of one processor", result.cpu_percent));
  print(fmt::format("Operation Throughput : {:.2f} ops/sec", result.operations_per_second()));
  print(fmt::format("Bandwidth            : {} MB/sec (1 MB = 1048576 B)", bandwidth));
  print(fmt::format("Data Rate            : {:.1f} Mbit/s", megabits(result.bytes_per_second())));
  print_times("Latency              :", result.latencies);
  print_times("Time Per Post        :", result.post_times);
  // Scripts take the next line for a whole run.
  if (result.interrupted) return;
  print(fmt::format("raw: {}, {}, {}, {}, {}, {:.1f}, {:.2f}, {}, {:.2f}, {:.2f}, {:.2f}",
                    name_of(operation.transfer), test.iterations, operation.segment_size,
                    operation.segments, test.pipeline, result.cpu_percent,
                    result.operations_per_second(), bandwidth, latency_us, post_us,
                    latency_us - post_us));
}

const char* label_of(Resource resource) {
  constexpr std::array labels{"IAs opened",          "PZs created",  "CNOs created",
                              "EVDs created",        "EPs created",  "RSPs created",
                              "PSPs created",        "LMRs created", "recv buffers posted per EP",
                              "largest LMR in bytes"};
  return labels.at(static_cast<size_t>(resource));
}

}  // namespace

Report::Report(const Command& command) : command_(command), document_(std::make_unique<Json>()) {
  *document_ = {{"test", name_of(command.mode)}, {"adapter", command.adapter}};
  if (!command.server.empty()) (*document_)["server"] = command.server;
}

Report::~Report() = default;

void Report::record(Json result) { (*document_)["results"].push_back(std::move(result)); }

void Report::add(const TransactionResult& result) {
  record(json_of(result));
  if (command_.json) return;
  if (result.interrupted) print(so_far_notice);
  if (command_.sizes.empty()) return print_totals(result);
  const Traffic traffic(result);
  const uint64_t bytes = traffic.sent + traffic.received + traffic.read + traffic.written;
  row({{"segment", size_text(result.test.operations.front().segment_size)},
       {"WQE/s", fmt::format("{:.0f}", static_cast<double>(traffic.operations) / result.seconds())},
       {"MB/s", fmt::format("{:.1f}", static_cast<double>(bytes) / megabyte / result.seconds())},
       {"p50 us", fmt::format("{:.2f}", result.iteration_times.percentile_us(50))},
       {"p99 us", fmt::format("{:.2f}", result.iteration_times.percentile_us(99))}});
}

void Report::add(const PerformanceResult& result) {
  record(json_of(result));
  if (command_.json) return;
  if (result.interrupted) print(so_far_notice);
  if (command_.sizes.empty()) return print_statistics(result);
  row({{"segment", size_text(result.test.operation.segment_size)},
       {"ops/s", fmt::format("{:.0f}", result.operations_per_second())},
       {"MB/s", fmt::format("{:.1f}", result.bytes_per_second() / megabyte)},
       {"p50 us", fmt::format("{:.2f}", result.latencies.percentile_us(50))},
       {"p99 us", fmt::format("{:.2f}", result.latencies.percentile_us(99))}});
}

void Report::add_interval(const StreamResult& so_far) {
  if (command_.json || !command_.sizes.empty()) return;
  const StreamRates& rates = so_far.intervals.back();
  stream_row(so_far, rates, fmt::format("{:.1f}-{:.1f}", rates.from, rates.to));
}

void Report::add(const StreamResult& result) {
  record(json_of(result));
  if (command_.json) return;
  if (!command_.sizes.empty()) {
    return stream_row(result, result.total, size_text(result.test.operation.segment_size));
  }
  stream_row(result, result.total, "total");
  print(fmt::format("{} operations arrived in {:.3f} s.", result.operations, result.total.to));
}

void Report::stream_row(const StreamResult& result, const StreamRates& rates, std::string label) {
  const Stream& test = result.test;
  const bool sweep = !command_.sizes.empty();
  if (!headed_) {
    print(fmt::format("{}{} on {} connection{}; out is to the server; 1 MB = 1000000 B",
                      name_of(test.operation.transfer),
                      sweep ? "" : " of " + size_text(test.operation.bytes()), test.connections(),
                      test.connections() == 1 ? "" : "s"));
  }
  std::vector<std::pair<std::string_view, std::string>> cells{
      {sweep ? "segment" : "seconds", std::move(label)}};
  for (const Side source : {Side::client, Side::server}) {
    if (!test.bidirectional && source != test.operation.source()) continue;
    const bool out = source == Side::client;
    const double rate = result.bytes_per_second(rates, source);
    cells.emplace_back(out ? "out MB/s" : "in MB/s", fmt::format("{:.1f}", rate / megabyte));
    cells.emplace_back(out ? "out Mbit/s" : "in Mbit/s", fmt::format("{:.1f}", megabits(rate)));
  }
  cells.emplace_back("ops/s", fmt::format("{:.0f}", rates.operations_per_second[0] +
                                                        rates.operations_per_second[1]));
  row(cells);
}

void Report::add(const Matrix& matrix) {
  if (!command_.json) {
    for (const std::string& line : matrix.text()) print(line);
    return;
  }
  const double limit = matrix.limit();
  (*document_)["limit_bytes_per_second"] = limit;
  for (size_t from = 0; from < matrix.size(); ++from) {
    for (size_t to = 0; to < matrix.size(); ++to) {
      if (from == to) continue;
      const Matrix::Pair& pair = matrix.at(from, to);
      Json json{{"from", matrix.host(from)},
                {"to", matrix.host(to)},
                {"verdict", name_of(Matrix::verdict(pair, limit))}};
      if (pair.bytes_per_second) json["bytes_per_second"] = *pair.bytes_per_second;
      if (!pair.failure.empty()) json["cause"] = pair.failure;
      record(std::move(json));
    }
  }
}

void Report::add(const BenchmarkResult& result) {
  constexpr double one_way = 0.5;
  const Histogram& round_trips = result.ping_pong.iteration_times;
  record({{"size", result.size},
          {"send_latency_us", json_of(round_trips, one_way)},
          {"write_bytes_per_second", result.write.bytes_per_second()},
          {"read_bytes_per_second", result.read.bytes_per_second()}});
  if (command_.json) return;
  if (!headed_)
    print(fmt::format("{}: one-way send latency and RDMA bandwidth; data checked at each size",
                      command_.adapter));
  row({{"size", size_text(result.size)},
       {"p50 us", fmt::format("{:.2f}", round_trips.percentile_us(50) * one_way)},
       {"p99 us", fmt::format("{:.2f}", round_trips.percentile_us(99) * one_way)},
       {"write MB/s", fmt::format("{:.1f}", result.write.bytes_per_second() / megabyte)},
       {"read MB/s", fmt::format("{:.1f}", result.read.bytes_per_second() / megabyte)}});
}

void Report::add(const LimitResult& result) {
  const bool skipped = result.resource == Resource::cno;
  Json json{{"name", name_of(result.resource)}, {"skipped", skipped}, {"reached", result.reached}};
  if (result.limit) json["limit"] = json_of(*result.limit);
  record(std::move(json));
  if (command_.json) return;
  if (skipped) return print("LimitTest: limit_cno skipped: kDAPL has no CNOs");
  print(fmt::format("LimitTest: {}: {}", label_of(result.resource), result.reached));
  if (result.limit) print(fmt::format("  the limit: {}", result.limit->what()));
}

void Report::add(const Quit&) {
  if (command_.json) return;
  print(fmt::format("Quit_Cmd.server_name: {}", command_.server));
  print(fmt::format("Quit_Cmd.device_name: {}", command_.adapter));
}

void Report::succeed() {
  (*document_)["ok"] = true;
  if (command_.json) print_json(*document_);
}

void Report::fail(const std::exception& failure) {
  print_error(failure.what());
  (*document_)["ok"] = false;
  (*document_)["error"] = json_of(failure);
  if (command_.json) print_json(*document_);
}

void Report::row(const std::vector<std::pair<std::string_view, std::string>>& cells) {
  std::string headings;
  std::string values;
  for (const auto& [heading, value] : cells) {
    headings += fmt::format("{:>12}", heading);
    values += fmt::format("{:>12}", value);
  }
  if (!std::exchange(headed_, true)) print(headings);
  print(values);
}

}  // namespace kdapltest
