#include "kdapltest/session.hpp"

#include "kdapltest/performance.hpp"
#include "kdapltest/transaction.hpp"

namespace kdapltest {
namespace {

/// Enough to pass over all the ports that Linux hands out.
constexpr uint64_t most_qualifiers_tried = 32768;

}  // namespace

Session::Session(const Venue& venue)
    : venue_(venue), control_(venue.adapter, Side::server, {venue.abort, venue.command.timeout}) {}

Plan Session::serve(ConnectionRequest request) {
  control_.accept(request);
  wire::Request asked;
  wire::Reply reply;
  try {
    const std::span hello = control_.receive("the client's hello");
    wire::check_hello(hello);
    asked = wire::decode_request(hello, control_.receive("the client's command"));
    reply.first_qualifier = prepare(asked.plan);
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& failure) {
    refuse(failure.what());
    throw;
  }

  const bool quit = std::holds_alternative<Quit>(asked.plan);
  if (quit) venue_.quit.request_stop();
  control_.send(wire::encode_reply(reply));
  if (!quit) run(asked.byte_order);
  control_.linger();
  return asked.plan;
}

uint32_t Session::prepare(const Plan& plan) {
  if (std::holds_alternative<Quit>(plan)) return 0;
  // Well within the time that a client with the same setting waits for the reply.
  const auto grace = std::chrono::milliseconds(venue_.command.timeout) / 10;
  share_.emplace(venue_.budget, demand_of(plan), grace);

  const std::string& adapter = venue_.command.adapter;
  if (const auto* test = std::get_if<Transaction>(&plan)) {
    while (parties_.size() < test->threads) {
      if (venue_.abort.stop_requested()) throw Stopped();
      parties_.push_back(std::make_unique<TransactionParty>(adapter, Side::server, *test));
    }
  } else {
    parties_.push_back(
        std::make_unique<PerformanceParty>(adapter, Side::server, std::get<Performance>(plan)));
  }
  return listen(plan);
}

uint32_t Session::listen(const Plan& plan) {
  const uint64_t links = demand_of(plan).endpoints;
  const auto* transaction = std::get_if<Transaction>(&plan);
  const bool reserved = transaction != nullptr && transaction->reserved_service_points;
  for (uint64_t tried = links;; tried += links) {
    if (venue_.abort.stop_requested()) throw Stopped();
    const uint32_t first = venue_.qualifiers.take(links);
    try {
      for (size_t index = 0; index < parties_.size(); ++index) {
        parties_[index]->listen(first + index * (links / parties_.size()), reserved);
      }
      return first;
    } catch (const Failure& failure) {
      if (!failure.is(DAT_CONN_QUAL_IN_USE) || tried >= most_qualifiers_tried) throw;
      for (const auto& party : parties_) party->stop_listening();
    }
  }
}

void Session::refuse(const std::string& reason) {
  parties_.clear();
  share_.reset();
  try {
    control_.send(wire::encode_reply({.refusal = reason}));
  } catch (const Failure&) {
    // The client is not there to be told, and the first cause is the one to report.
  }
}

void Session::run(std::endian client_order) {
  std::stop_source stop;
  const std::stop_callback forward(venue_.abort, [&stop] { stop.request_stop(); });
  const Patience patience{stop.get_token(), venue_.command.timeout};

  // Until the test's own connections are up, only the control connection can tell of a dead client.
  std::atomic<size_t> connecting = parties_.size();
  const Events::Watch watch = control_.on_end([&] {
    if (connecting != 0) stop.request_stop();
  });
  try {
    run_in_parallel(parties_.size(), stop, [&](size_t index) {
      parties_[index]->accept(patience);
      --connecting;
      parties_[index]->run(client_order, patience);
    });
  } catch (const Stopped&) {
    if (venue_.abort.stop_requested()) throw;
    throw Failure("waiting for the test's connections", "", "the client went away");
  }
  parties_.clear();
  share_.reset();
}

}  // namespace kdapltest
