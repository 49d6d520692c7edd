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
        context_{command, adapter_, qualifier_, budget_, qualifiers_, {}, stop} {}

  void run() {
    const std::stop_callback forward(context_.abort, [this] { context_.quit.request_stop(); });
    const auto has_request = [this] { return events_.has_request(); };
    try {
      {
        // Scripts wait for "Ready", so print it only after the last call that can fail.
        Events::Watch first(events_, has_request);
        log_.ready(address_text(adapter_.attributes().ia_address_ptr), qualifier_,
                   adapter_.is_loopback());
        first.wait("a client", {context_.quit.get_token()});
      }
      while (!context_.quit.stop_requested()) {
        start_session(events_.take_request());
        events_.drive("a client", {context_.quit.get_token()}, has_request);
      }
    } catch (const Stopped&) {
      // The usual way out: a client's request to quit, or a signal.
    }
    service_point_.reset();
    while (events_.has_request()) events_.take_request().reject("it is shutting down");
    sessions_.clear();
    log_.exiting();
  }

 private:
  struct SessionThread {
    std::atomic<bool> over = false;
    std::jthread thread;
  };

  void start_session(ConnectionRequest request) {
    const ClientInfo client{++clients_seen_, request.peer()};
    sessions_.remove_if([](const SessionThread& session) { return session.over.load(); });
    if (sessions_.size() >= max_clients) {
      const std::string reason = fmt::format("it serves at most {} clients at once", max_clients);
      request.reject(reason);
      log_.failed(client, Failure("the server refused", "", reason));
      return;
    }
    log_.arrived(client);
    SessionThread& session = sessions_.emplace_back();
    try {
      session.thread =
          std::jthread([this, &session, client, request = std::move(request)]() mutable {
            run_session(client, std::move(request));
            session.over = true;
          });
    } catch (const std::system_error& error) {
      sessions_.pop_back();
      log_.failed(client, Failure("pthread_create", "", error.what()));
    }
  }

  void run_session(const ClientInfo& client, ConnectionRequest request) {
    try {
      const Plan plan = Session(context_).serve(std::move(request));
      log_.finished(client, plan);
    } catch (const std::exception& failure) {
      log_.failed(client, failure);
    }
  }

  ServerLog log_;
  Adapter adapter_;
  Events events_;
  DAT_CONN_QUAL qualifier_;
  Handle service_point_;
  Budget budget_;
  Qualifiers qualifiers_;
  ServerContext context_;
  uint64_t clients_seen_ = 0;
  std::list<SessionThread> sessions_;
};

}  // namespace

void serve(const Command& command, const std::stop_token& stop) { Server(command, stop).run(); }

}  // namespace kdapltest
