#include "kdapltest/client.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "kdapltest/console.hpp"
#include "kdapltest/performance.hpp"
#include "kdapltest/transaction.hpp"

namespace kdapltest {
namespace {

/// Bounds the time that a benchmark spends on each large size.
constexpr uint32_t benchmark_bytes = 256U << 20;
constexpr uint32_t benchmark_least_iterations = 8;
constexpr uint32_t benchmark_validated_iterations = 3;

/// Otherwise the kernel would grant the memory, and kill a process when it was touched.
void check_memory(const Plan& plan) {
  const auto installed = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (const uint64_t needed = demand_of(plan).bytes; needed > installed) {
    throw Failure("allocating buffers", "",
                  fmt::format("the test needs {} MiB, and this host has {} MiB", needed >> 20,
                              installed >> 20));
  }
}

}  // namespace

Client::Client(const Command& command, std::stop_token stop)
    : command_(command),
      wait_limits_{std::move(stop), command.timeout},
      adapter_(command.adapter),
      server_{adapter_.resolve(command.server), command.qualifier, command.qos} {}

TransactionResult Client::run(const Transaction& test) {
  check_memory(test);
  for (const Operation& step : test.steps()) trace(fmt::format("operation: {}", describe(step)));
  // Allocate first, so that a local failure does not leave the server with half a test.
  std::deque<TransactionWorker> threads;
  std::vector<Worker*> workers;
  while (workers.size() < test.threads) {
    workers.push_back(&threads.emplace_back(command_.adapter, Side::client, test));
  }
  run_workers(test, workers, test.iterations);

  TransactionResult total{test};
  for (const TransactionWorker& thread : threads) {
    total.start = std::min(total.start, thread.result().start);
    total.end = std::max(total.end, thread.result().end);
    total.iteration_times.merge(thread.result().iteration_times);
  }
  return total;
}

PerformanceResult Client::run(const Performance& test) {
  check_memory(test);
  PerformanceWorker worker(command_.adapter, Side::client, with_pipeline(test, adapter_));
  Worker* const only = &worker;
  run_workers(worker.result().test, {&only, 1}, uint64_t{test.iterations} * 2);
  return worker.result();
}

BenchmarkResult Client::benchmark(uint32_t size) {
  const uint32_t iterations =
      std::min(command_.transaction.iterations,
               std::max(benchmark_bytes / size, benchmark_least_iterations));
  const Operation ping{Side::client, Transfer::send, size};
  const Operation pong{Side::server, Transfer::send, size};
  const Operation write{Side::client, Transfer::rdma_write, size};
  const Operation read{Side::client, Transfer::rdma_read, size};
  const bool poll = command_.transaction.poll;
  const uint32_t pipeline = command_.performance.pipeline;

  run(Transaction{.iterations = benchmark_validated_iterations,
                  .validate = true,
                  .operations = {ping, pong, write, read}});
  return {size,
          run(Transaction{.iterations = iterations, .poll = poll, .operations = {ping, pong}}),
          run(Performance{iterations, pipeline, poll, write}),
          run(Performance{iterations, pipeline, poll, read})};
}

void Client::ask_to_quit() {
  Control control(adapter_, Side::client, wait_limits_);
  ask(control, Quit{});
  control.close();
}

wire::Reply Client::ask(Control& control, const Plan& plan) {
  const wire::Request request{plan,         command_.server, command_.adapter,
                              command_.qos, command_.debug,  command_.qualifier};
  trace(fmt::format("connecting to {}, qualifier {}", command_.server, command_.qualifier));
  control.connect(server_);
  control.send(wire::encode_hello(request));
  control.send(wire::encode_command(request));
  wire::Reply reply = wire::decode_reply(control.receive("the server's reply"));
  if (!reply.refusal.empty())
    throw Failure("the server refused", "", fmt::format("{:?}", reply.refusal));
  return reply;
}

void Client::run_workers(const Plan& plan, std::span<Worker* const> workers,
                         uint64_t iterations_each) {
  Control control(adapter_, Side::client, wait_limits_);
  const wire::Reply reply = ask(control, plan);
  trace(fmt::format("the test's qualifiers start at {}", reply.first_qualifier));

  const auto iterations_done = [workers] {
    uint64_t sum = 0;
    for (const Worker* worker : workers) sum += worker->progress();
    return sum;
  };
  const ProgressLine progress(iterations_each * workers.size(), iterations_done);

  std::stop_source stop;
  const std::stop_callback forward(wait_limits_.stop, [&stop] { stop.request_stop(); });
  const WaitLimits wait_limits{stop.get_token(), wait_limits_.silence};
  const uint64_t endpoints_each = demand_of(plan).endpoints / workers.size();
  const std::string_view private_data =
      std::holds_alternative<Transaction>(plan) ? wire::transaction_private_data : "";
  run_in_parallel(workers.size(), stop, [&](size_t index) {
    workers[index]->connect(
        {server_.address, reply.first_qualifier + index * endpoints_each, server_.qos},
        private_data, wait_limits);
    trace(fmt::format("thread {} is connected", index + 1));
    workers[index]->run(reply.byte_order, wait_limits);
    trace(fmt::format("thread {} has finished", index + 1));
  });
  control.close();
}

void Client::trace(std::string_view line) const {
  if (command_.debug != 0) print_error(line);
}

}  // namespace kdapltest
