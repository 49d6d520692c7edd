#include "kdapltest/report.hpp"

#include <array>
#include <utility>

#include "kdapltest/console.hpp"

namespace kdapltest {
namespace {

constexpr double megabyte = 1e6;
/// What dapltest's performance test, alone, means by MB. Scripts read its numbers.
constexpr double mebibyte = 1 << 20;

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
  for (const auto& [name, value] : statistics_of(times, scale)) json.number(name, value);
  return json;
}

std::string text_of(const Histogram& times) {
  std::string line;
  for (const auto& [name, value] : statistics_of(times))
    line += text(line.empty() ? "" : ", ", name, " ", fixed(value));
  return line + " us";
}

/// As the client sees it, over all endpoints.
struct Traffic {
  explicit Traffic(const Transaction& test) {
    const uint64_t rounds = uint64_t{test.iterations} * test.threads * test.endpoints_per_thread;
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
  const Traffic traffic(test);
  Json json;
  json.integer("iterations", test.iterations).integer("threads", test.threads);
  json.integer("endpoints_per_thread", test.endpoints_per_thread);
  json.boolean("validated", test.validate).boolean("polled", test.poll);
  for (const Operation& each : test.operations) {
    json.element("transaction", Json()
                                    .string("initiator", name_of(each.initiator))
                                    .string("type", name_of(each.transfer))
                                    .integer("segment_size", each.segment_size)
                                    .integer("segments", each.segments));
  }
  json.number("seconds", result.seconds()).integer("operations", traffic.operations);
  json.integer("bytes_sent", traffic.sent).integer("bytes_received", traffic.received);
  json.integer("bytes_read", traffic.read).integer("bytes_written", traffic.written);
  return json.object("iteration_us", json_of(result.iteration_times));
}

Json json_of(const PerformanceResult& result) {
  const Performance& test = result.test;
  Json json;
  json.string("type", name_of(test.operation.transfer));
  json.integer("segment_size", test.operation.segment_size)
      .integer("segments", test.operation.segments);
  json.integer("iterations", test.iterations)
      .integer("pipeline", test.pipeline)
      .boolean("polled", test.poll);
  json.number("seconds", result.seconds).number("cpu_percent", result.cpu_percent);
  json.number("operations_per_second", result.operations_per_second());
  json.number("bytes_per_second", result.bytes_per_second());
  return json.object("latency_us", json_of(result.latencies))
      .object("post_us", json_of(result.post_times));
}

// The labels and columns of the next two are dapltest's, since scripts look for them.

void print_totals(const TransactionResult& result) {
  const Traffic traffic(result.test);
  const auto column = [](double value) { return right_aligned(fixed(value), 10); };
  const auto volume = [&](uint64_t bytes) {
    const double megabytes = static_cast<double>(bytes) / megabyte;
    return text(column(megabytes), " MB - ", column(megabytes / result.seconds()), " MB/Sec");
  };
  print(text("----- Stats ---- : ", result.test.threads, " threads, ",
             result.test.endpoints_per_thread, " EPs"));
  print(text("Total WQE        : ",
             column(static_cast<double>(traffic.operations) / result.seconds()), " WQE/Sec"));
  print(text("Total Time       : ", column(result.seconds()), " sec"));
  print(text("Total Send       : ", volume(traffic.sent)));
  print(text("Total Recv       : ", volume(traffic.received)));
  print(text("Total RDMA Read  : ", volume(traffic.read)));
  print(text("Total RDMA Write : ", volume(traffic.written)));
  print(text("Iteration Time   : ", text_of(result.iteration_times)));
  if (result.test.validate) print("Validation       : every byte was right");
}

void print_statistics(const PerformanceResult& result) {
  const Performance& test = result.test;
  const Operation& operation = test.operation;
  const std::string bandwidth = fixed(result.bytes_per_second() / mebibyte);
  const double post_us = result.post_times.mean_us();
  const double latency_us = result.latencies.mean_us();
  print(text("Mode                 : ", test.poll ? "polling" : "upcalls"));
  print(text("Operation Type       : ", name_of(operation.transfer)));
  print(text("Number of Operations : ", test.iterations));
  print(text("Segment Size         : ", operation.segment_size));
  print(text("Number of Segments   : ", operation.segments));
  print(text("Pipeline Length      : ", test.pipeline));
  print(text("Total Time           : ", fixed(result.seconds, 4), " sec"));
  print(text("CPU Utilization      : ", fixed(result.cpu_percent, 1), "% of one processor"));
  print(text("Operation Throughput : ", fixed(result.operations_per_second()), " ops/sec"));
  print(text("Bandwidth            : ", bandwidth, " MB/sec (1 MB = 1048576 B)"));
  print(text("Latency              : ", text_of(result.latencies)));
  print(text("Time Per Post        : ", text_of(result.post_times)));
  print(text("raw: ", name_of(operation.transfer), ", ", test.iterations, ", ",
             operation.segment_size, ", ", operation.segments, ", ", test.pipeline, ", ",
             fixed(result.cpu_percent, 1), ", ", fixed(result.operations_per_second()), ", ",
             bandwidth, ", ", fixed(latency_us), ", ", fixed(post_us), ", ",
             fixed(latency_us - post_us)));
}

const char* label_of(Resource resource) {
  constexpr std::array labels{"IAs opened",          "PZs created",  "CNOs created",
                              "EVDs created",        "EPs created",  "RSPs created",
                              "PSPs created",        "LMRs created", "recv buffers posted per EP",
                              "largest LMR in bytes"};
  return labels.at(static_cast<size_t>(resource));
}

}  // namespace

Report::Report(const Command& command) : command_(command) {
  document_.string("test", name_of(command.mode)).string("adapter", command.adapter);
  if (!command.server.empty()) document_.string("server", command.server);
}

void Report::add(const TransactionResult& result) {
  document_.element("results", json_of(result));
  if (command_.json) return;
  if (command_.sizes.empty()) return print_totals(result);
  const Traffic traffic(result.test);
  const uint64_t bytes = traffic.sent + traffic.received + traffic.read + traffic.written;
  row({{"segment", size_text(result.test.operations.front().segment_size)},
       {"WQE/s", fixed(static_cast<double>(traffic.operations) / result.seconds(), 0)},
       {"MB/s", fixed(static_cast<double>(bytes) / megabyte / result.seconds(), 1)},
       {"p50 us", fixed(result.iteration_times.percentile_us(50))},
       {"p99 us", fixed(result.iteration_times.percentile_us(99))}});
}

void Report::add(const PerformanceResult& result) {
  document_.element("results", json_of(result));
  if (command_.json) return;
  if (command_.sizes.empty()) return print_statistics(result);
  row({{"segment", size_text(result.test.operation.segment_size)},
       {"ops/s", fixed(result.operations_per_second(), 0)},
       {"MB/s", fixed(result.bytes_per_second() / megabyte, 1)},
       {"p50 us", fixed(result.latencies.percentile_us(50))},
       {"p99 us", fixed(result.latencies.percentile_us(99))}});
}

void Report::add(const BenchmarkResult& result) {
  constexpr double one_way = 0.5;
  const Histogram& round_trips = result.ping_pong.iteration_times;
  document_.element("results",
                    Json()
                        .integer("size", result.size)
                        .object("send_latency_us", json_of(round_trips, one_way))
                        .number("write_bytes_per_second", result.write.bytes_per_second())
                        .number("read_bytes_per_second", result.read.bytes_per_second()));
  if (command_.json) return;
  if (!headed_)
    print(text(command_.adapter,
               ": one-way send latency and RDMA bandwidth; data checked at each size"));
  row({{"size", size_text(result.size)},
       {"p50 us", fixed(round_trips.percentile_us(50) * one_way)},
       {"p99 us", fixed(round_trips.percentile_us(99) * one_way)},
       {"write MB/s", fixed(result.write.bytes_per_second() / megabyte, 1)},
       {"read MB/s", fixed(result.read.bytes_per_second() / megabyte, 1)}});
}

void Report::add(const LimitResult& result) {
  const bool skipped = result.resource == Resource::cno;
  Json json;
  json.string("name", name_of(result.resource))
      .boolean("skipped", skipped)
      .integer("reached", result.reached);
  if (result.limit) json.object("limit", json_of(*result.limit));
  document_.element("results", json);
  if (command_.json) return;
  if (skipped) return print("LimitTest: limit_cno skipped: kDAPL has no CNOs");
  print(text("LimitTest: ", label_of(result.resource), ": ", result.reached));
  if (result.limit) print(text("  the limit: ", result.limit->what()));
}

void Report::add(const Quit&) {
  if (command_.json) return;
  print(text("Quit_Cmd.server_name: ", command_.server));
  print(text("Quit_Cmd.device_name: ", command_.adapter));
}

void Report::succeed() {
  if (command_.json) print(document_.boolean("ok", true).str());
}

void Report::fail(const std::exception& failure) {
  complain(failure.what());
  if (command_.json) print(document_.boolean("ok", false).object("error", json_of(failure)).str());
}

void Report::row(std::initializer_list<std::pair<std::string_view, std::string>> cells) {
  constexpr size_t width = 12;
  std::string headings;
  std::string values;
  for (const auto& [heading, value] : cells) {
    headings += right_aligned(heading, width);
    values += right_aligned(value, width);
  }
  if (!std::exchange(headed_, true)) print(headings);
  print(values);
}

}  // namespace kdapltest
