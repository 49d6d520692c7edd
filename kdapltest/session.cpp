#include "kdapltest/session.hpp"

#include "kdapltest/client.hpp"
#include "kdapltest/performance.hpp"
#include "kdapltest/stream.hpp"
#include "kdapltest/transaction.hpp"

namespace kdapltest {
namespace {

/// Enough to pass over all the ports that Linux hands out.
constexpr uint64_t most_qualifiers_tried = 32768;

}  // namespace

Session::Session(const ServerContext& context)
    : context_(context),
      control_(context.adapter, Side::server, {context.abort, context.command.timeout}) {}

Plan Session::serve(ConnectionRequest request) {
  control_.accept(request);
  wire::Request asked;
  wire::Reply reply;
  try {
    const std::span hello = control_.receive("the client's hello");
    wire::check_hello(hello);
    asked = wire::decode_request(hello, control_.receive("the client's command"));
    reply.extended = is_extension(asked.plan);
    if (const auto* pair = std::get_if<PairTest>(&asked.plan)) {
      reply.bytes_per_second = measure(*pair);
    } else {
      reply.first_qualifier = prepare(asked.plan);
    }
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& failure) {
    refuse(failure.what());
    throw;
  }

  if (std::holds_alternative<Quit>(asked.plan)) context_.quit.request_stop();
  control_.send(wire::encode_reply(reply));
  if (!workers_.empty()) run(asked.byte_order);
  control_.await_disconnect();
  return asked.plan;
}

void Session::reserve(const Plan& plan) {
  // Well within the time that a client with the same setting waits for the reply.
  const auto grace = std::chrono::milliseconds(context_.command.timeout) / 10;
  reservation_.emplace(context_.budget, demand_of(plan), grace);
}

uint64_t Session::measure(const PairTest& test) {
  if (test.target.empty()) return 0;
  reserve(test);
  // The client cannot choose the qualifier, so it cannot aim this server at another service.
  const Command command{.adapter = context_.command.adapter,
                        .server = test.target,
                        .qualifier = static_cast<uint32_t>(context_.qualifier),
                        .timeout = context_.command.timeout};
  std::stop_source stop;
  const std::stop_callback forward(context_.abort, [&stop] { stop.request_stop(); });
  const Events::Watch watch = control_.on_end([&stop] { stop.request_stop(); });
  try {
    const StreamResult result = Client(command, stop.get_token()).run(test.stream());
    if (result.interrupted) throw Stopped();
    return static_cast<uint64_t>(result.bytes_per_second(result.total, Side::client));
  } catch (const Stopped&) {
    if (context_.abort.stop_requested()) throw;
    throw Failure("measuring a pair", "", "the client went away");
  }
}

uint32_t Session::prepare(const Plan& plan) {
  if (std::holds_alternative<Quit>(plan)) return 0;
  reserve(plan);
  const std::string& adapter = context_.command.adapter;
  if (const auto* test = std::get_if<Transaction>(&plan)) {
    while (workers_.size() < test->threads) {
      if (context_.abort.stop_requested()) throw Stopped();
      workers_.push_back(std::make_unique<TransactionWorker>(adapter, Side::server, *test));
    }
  } else if (const auto* stream = std::get_if<Stream>(&plan)) {
    for (size_t index = 0; index < stream->connections(); ++index) {
      if (context_.abort.stop_requested()) throw Stopped();
      workers_.push_back(std::make_unique<StreamWorker>(adapter, Side::server, *stream, index));
    }
  } else {
    workers_.push_back(
        std::make_unique<PerformanceWorker>(adapter, Side::server, std::get<Performance>(plan)));
  }
  return listen(plan);
}

uint32_t Session::listen(const Plan& plan) {
  const uint64_t endpoints = demand_of(plan).endpoints;
  const auto* transaction = std::get_if<Transaction>(&plan);
  const bool reserved = transaction != nullptr && transaction->reserved_service_points;
  for (uint64_t tried = endpoints;; tried += endpoints) {
    if (context_.abort.stop_requested()) throw Stopped();
    const uint32_t first = context_.qualifiers.take(endpoints);
    try {
      for (size_t index = 0; index < workers_.size(); ++index) {
        workers_[index]->listen(first + index * (endpoints / workers_.size()), reserved);
      }
      return first;
    } catch (const Failure& failure) {
      if (!failure.is(DAT_CONN_QUAL_IN_USE) || tried >= most_qualifiers_tried) throw;
      for (const auto& worker : workers_) worker->stop_listening();
    }
  }
}

void Session::refuse(const std::string& reason) {
  workers_.clear();
  reservation_.reset();
  try {
    control_.send(wire::encode_reply({.refusal = reason}));
  } catch (const Failure&) {
    // The client has gone. The caller reports the reason for the refusal instead.
  }
}

void Session::run(std::endian client_order) {
  std::stop_source stop;
  const std::stop_callback forward(context_.abort, [&stop] { stop.request_stop(); });
  const WaitLimits wait_limits{stop.get_token(), context_.command.timeout};

  // Until the test's own connections are up, only the control connection can tell of a dead client.
  std::atomic<size_t> connecting = workers_.size();
  const Events::Watch watch = control_.on_end([&] {
    if (connecting != 0) stop.request_stop();
  });
  try {
    run_in_parallel(workers_.size(), stop, [&](size_t index) {
      workers_[index]->accept(wait_limits);
      --connecting;
      workers_[index]->run(client_order, wait_limits);
    });
  } catch (const Stopped&) {
    if (context_.abort.stop_requested()) throw;
    throw Failure("waiting for the test's connections", "", "the client went away");
  }
  workers_.clear();
  reservation_.reset();
}

}  // namespace kdapltest
