// The server's log, as text or as JSON.
#pragma once

#include <exception>

#include "kdapltest/command.hpp"

namespace kdapltest {

struct ClientInfo {
  uint64_t number;
  std::string address;
};

/// A line for each thing that happens to a server; with --json, an object on each line.
class ServerLog {
 public:
  explicit ServerLog(const Command& command) : command_(command) {}

  void ready(std::string_view address, uint64_t qualifier, bool loopback) const;
  void arrived(const ClientInfo& client) const;
  void finished(const ClientInfo& client, const Plan& plan) const;
  void failed(const ClientInfo& client, const std::exception& failure) const;
  void exiting() const;

 private:
  const Command& command_;
};

}  // namespace kdapltest
