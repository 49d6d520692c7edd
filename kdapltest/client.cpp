#include "kdapltest/client.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "dat/registry/interfaces.hpp"
#include "kdapltest/console.hpp"
#include "kdapltest/performance.hpp"
#include "kdapltest/stream.hpp"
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

ProgressLine progress_of(std::span<Worker* const> workers, uint64_t iterations_each) {
  return {iterations_each * workers.size(), "iterations", [workers] {
            uint64_t sum = 0;
            for (const Worker* worker : workers) sum += worker->progress();
            return sum;
          }};
}

template <typename Result>
Result uninterrupted(Result result) {
  if (result.interrupted) throw Stopped();
  return result;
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
  const ProgressLine progress = progress_of(workers, test.iterations);
  TransactionResult total{.test = test, .interrupted = !run_workers(test, workers)};
  for (const TransactionWorker& thread : threads) {
    total.start = std::min(total.start, thread.result().start);
    total.end = std::max(total.end, thread.result().end);
    total.iteration_times.merge(thread.result().iteration_times);
  }
  if (total.iteration_times.count() == 0) throw Stopped();
  return total;
}

PerformanceResult Client::run(const Performance& test) {
  check_memory(test);
  PerformanceWorker worker(command_.adapter, Side::client, with_pipeline(test, adapter_));
  Worker* const only = &worker;
  const ProgressLine progress = progress_of({&only, 1}, uint64_t{test.iterations} * 2);
  const bool finished = run_workers(worker.result().test, {&only, 1});
  PerformanceResult result = worker.result();
  if (result.operations == 0) throw Stopped();
  result.interrupted = !finished;
  return result;
}

StreamResult Client::run(const Stream& test,
                         const std::function<void(const StreamResult&)>& each_second) {
  check_memory(test);
  std::deque<StreamWorker> streams;
  std::vector<Worker*> workers;
  for (size_t index = 0; index < test.connections(); ++index) {
    workers.push_back(&streams.emplace_back(command_.adapter, Side::client, test, index));
  }
  StreamMeter meter(test, streams);
  std::optional<Ticker> ticker(std::in_place, [&] {
    if (meter.sample() && each_second) each_second(meter.result());
  });
  const bool finished = run_workers(test, workers);
  ticker.reset();
  StreamResult result = meter.finish();
  if (result.operations == 0) throw Stopped();
  result.interrupted = !finished;
  return result;
}

uint64_t Client::measure(const PairTest& test) {
  // The server's own time-outs should come first, since it knows which step was slow.
  const auto extra_time =
      std::chrono::ceil<std::chrono::seconds>(test.duration) + 2 * command_.timeout;
  Control control(adapter_, Side::client, wait_limits_);
  const wire::Reply reply =
      ask(control, test, test.target.empty() ? std::chrono::seconds(0) : extra_time);
  control.close();
  return reply.bytes_per_second;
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

  uninterrupted(run(Transaction{.iterations = benchmark_validated_iterations,
                                .validate = true,
                                .operations = {ping, pong, write, read}}));
  return {size,
          uninterrupted(
              run(Transaction{.iterations = iterations, .poll = poll, .operations = {ping, pong}})),
          uninterrupted(run(Performance{iterations, pipeline, poll, write})),
          uninterrupted(run(Performance{iterations, pipeline, poll, read}))};
}

void Client::ask_to_quit() {
  Control control(adapter_, Side::client, wait_limits_);
  ask(control, Quit{});
  control.close();
}

void Client::connect(Control& control) {
  trace(fmt::format("connecting to {}, qualifier {}", command_.server, command_.qualifier));
  try {
    control.connect(server_);
  } catch (const Failure& failure) {
    // A server that rejects a request gives its own reason.
    if (failure.call() != "dat_ep_connect" ||
        failure.code() == "DAT_CONNECTION_EVENT_PEER_REJECTED") {
      throw;
    }
    const bool remote = dat::rank_of(reinterpret_cast<const sockaddr&>(server_.address)) !=
                        dat::AddressRank::loopback;
    std::string advice = fmt::format("check that \"kdapltest -T S -n {}\" runs on {:?}",
                                     command_.qualifier, command_.server);
    if (!remote) {
      advice += ", with the same -D";
    } else if (adapter_.is_loopback()) {
      advice += ", and give both ends -D auto: this adapter reaches only this host";
    } else {
      advice +=
          " with -D auto (by default it listens on loopback only), and that no firewall blocks "
          "that port";
    }
    throw failure.with_cause(failure.cause() + "; " + advice);
  }
}

wire::Reply Client::ask(Control& control, const Plan& plan, std::chrono::seconds extra_time) {
  const wire::Request request{plan,         command_.server, command_.adapter,
                              command_.qos, command_.debug,  command_.qualifier};
  connect(control);
  control.send(wire::encode_hello(request));
  control.send(wire::encode_command(request));
  wire::Reply reply = wire::decode_reply(control.receive("the server's reply", extra_time));
  if (!reply.refusal.empty()) {
    throw Failure(
        std::holds_alternative<PairTest>(plan) ? "its server reports" : "the server refused", "",
        fmt::format("{:?}", reply.refusal));
  }
  if (is_extension(plan) && !reply.extended) {
    // Otherwise dapltest would wait for this test for ever.
    PerformanceWorker worker(command_.adapter, Side::client, wire::placeholder);
    worker.connect({server_.address, reply.first_qualifier, server_.qos}, "", wait_limits_);
    worker.run(reply.byte_order, wait_limits_);
    control.close();
    throw Failure("the server lacks this test", "",
                  "it is dapltest or an older kdapltest; run this kdapltest there");
  }
  return reply;
}

bool Client::run_workers(const Plan& plan, std::span<Worker* const> workers) try {
  Control control(adapter_, Side::client, wait_limits_);
  const wire::Reply reply = ask(control, plan);
  trace(fmt::format("the test's qualifiers start at {}", reply.first_qualifier));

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
  return true;
} catch (const Stopped&) {
  return false;
}

void Client::trace(std::string_view line) const {
  if (command_.debug != 0) print_error(line);
}

}  // namespace kdapltest
