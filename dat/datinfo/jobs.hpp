// The running processes that use Dapple, as each of their IAs describes itself.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace datinfo {

/// An endpoint. Until it has connected or accepted, it has no transport and no peer.
struct JobEndpoint {
  struct Traffic {
    std::uint64_t operations = 0, bytes = 0;
    /// Since the look before, if there was one.
    std::optional<double> bytes_per_second;
  };
  struct Queue {
    std::uint64_t posted = 0, depth = 0;
  };

  std::string handle, state, transport, peer, waits_for;
  std::uint64_t qualifier = 0;
  Traffic requested, received;
  Queue requests, receives;
};

struct JobAdapter {
  /// Of its socket, which tells two IAs of one process apart.
  std::string socket_name;
  std::string name, provider, address;
  std::uint64_t workers = 0, registered_bytes = 0;
  std::vector<std::pair<std::string, std::uint64_t>> objects;
  std::vector<std::uint64_t> listeners;
  std::vector<JobEndpoint> endpoints;
};

struct Job {
  /// The last two mean that some IA has not answered.
  enum class State : std::uint8_t { running, stopped, silent };

  pid_t pid = 0;
  std::string command;
  State state = State::running;
  std::vector<JobAdapter> adapters;
};

const char* name_of(Job::State state);

/// Those of this network namespace that this user may look at, by pid. Every string is safe to
/// print.
std::vector<Job> find_jobs(std::optional<pid_t> only);

/// Works out the rates in `now`.
void add_rates(std::vector<Job>& now, const std::vector<Job>& before,
               std::chrono::duration<double> elapsed);

void print_jobs(const std::vector<Job>& jobs);
void print_json(const std::vector<Job>& jobs);

}  // namespace datinfo
