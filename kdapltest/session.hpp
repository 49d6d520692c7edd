// The server's side of one client's conversation.
#pragma once

#include "kdapltest/command.hpp"
#include "kdapltest/control.hpp"
#include "kdapltest/resources.hpp"
#include "kdapltest/worker.hpp"

namespace kdapltest {

/// What a session may use of its server.
struct ServerContext {
  const Command& command;
  const Adapter& adapter;
  /// Where the server listens, which `command` leaves open if it says 0.
  DAT_CONN_QUAL qualifier;
  Budget& budget;
  Qualifiers& qualifiers;
  /// Stops the server taking new clients.
  std::stop_source quit;
  /// Ends the running tests too.
  std::stop_token abort;
};

class Session {
 public:
  explicit Session(const ServerContext& context);

  /// Returns what the client asked for, once that is done. Throws the first cause otherwise.
  Plan serve(ConnectionRequest request);

 private:
  void reserve(const Plan& plan);
  /// Returns the first qualifier of the test.
  uint32_t prepare(const Plan& plan);
  /// Acts as a client of the target. Returns bytes a second.
  uint64_t measure(const PairTest& test);
  uint32_t listen(const Plan& plan);
  void refuse(const std::string& reason);
  void run(std::endian client_order);

  ServerContext context_;
  Control control_;
  std::optional<Budget::Reservation> reservation_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace kdapltest
