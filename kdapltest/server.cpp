#include "kdapltest/server.hpp"

#include <fmt/core.h>

#include <list>
#include <system_error>
#include <thread>

#include "kdapltest/address.hpp"
#include "kdapltest/server_log.hpp"
#include "kdapltest/session.hpp"

namespace kdapltest {
namespace {

// The manual page states these.
constexpr size_t max_clients = 128;
constexpr uint64_t max_test_threads = 512;
constexpr uint64_t max_test_endpoints = 8192;
constexpr size_t backlog = 1024;

class Server {
 public:
  Server(const Command& command, const std::stop_token& stop)
      : log_(command),
        adapter_(command.adapter),
        events_(adapter_, backlog),
        qualifier_(command.qualifier),
        service_point_(listen_publicly(adapter_, events_.evd(), qualifier_)),
        budget_({max_test_threads, max_test_endpoints, command.max_memory}),
        qualifiers_(qualifier_),
        venue_{command, adapter_, budget_, qualifiers_, {}, stop} {}

  void run() {
    const std::stop_callback forward(venue_.abort, [this] { venue_.quit.request_stop(); });
    const auto has_request = [this] { return events_.has_request(); };
    try {
      {
        // Ready is a promise: every step of start-up, this last one too, has succeeded.
        Events::Watch first(events_, has_request);
        log_.ready(address_text(adapter_.attributes().ia_address_ptr), qualifier_);
        first.wait("a client", {venue_.quit.get_token()});
      }
      while (!venue_.quit.stop_requested()) {
        admit(events_.take_request());
        events_.drive("a client", {venue_.quit.get_token()}, has_request);
      }
    } catch (const Stopped&) {
      // The usual way out: a client's request to quit, or a signal.
    }
    service_point_.reset();
    while (events_.has_request()) events_.take_request().reject("it is shutting down");
    visits_.clear();
    log_.exiting();
  }

 private:
  struct Visit {
    std::atomic<bool> over = false;
    std::jthread thread;
  };

  void admit(ConnectionRequest request) {
    const Visitor visitor{++visitors_, request.peer()};
    visits_.remove_if([](const Visit& visit) { return visit.over.load(); });
    if (visits_.size() >= max_clients) {
      const std::string reason = fmt::format("it serves at most {} clients at once", max_clients);
      request.reject(reason);
      log_.failed(visitor, Failure("the server refused", "", reason));
      return;
    }
    log_.arrived(visitor);
    Visit& visit = visits_.emplace_back();
    try {
      visit.thread = std::jthread([this, &visit, visitor, request = std::move(request)]() mutable {
        attend(visitor, std::move(request));
        visit.over = true;
      });
    } catch (const std::system_error& error) {
      visits_.pop_back();
      log_.failed(visitor, Failure("pthread_create", "", error.what()));
    }
  }

  void attend(const Visitor& visitor, ConnectionRequest request) {
    try {
      const Plan plan = Session(venue_).serve(std::move(request));
      log_.finished(visitor, plan);
    } catch (const std::exception& failure) {
      log_.failed(visitor, failure);
    }
  }

  ServerLog log_;
  Adapter adapter_;
  Events events_;
  DAT_CONN_QUAL qualifier_;
  Handle service_point_;
  Budget budget_;
  Qualifiers qualifiers_;
  Venue venue_;
  uint64_t visitors_ = 0;
  std::list<Visit> visits_;
};

}  // namespace

void serve(const Command& command, const std::stop_token& stop) { Server(command, stop).run(); }

}  // namespace kdapltest
