#include "dat/datinfo/jobs.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <system_error>

#include "dat/base/diagnostics.hpp"
#include "dat/base/job_protocol.hpp"

namespace datinfo {

namespace {

using Clock = std::chrono::steady_clock;

/// Longer than a process tries to take its own locks.
constexpr std::chrono::milliseconds patience{500};
/// Room for the most endpoints that an IA can have.
constexpr std::size_t longest_answer = std::size_t{512} << 20;

/// The KEY=VALUE fields of one line.
class Fields {
 public:
  explicit Fields(const std::string& line) {
    std::vector<std::string> fields;
    boost::split(fields, line, boost::is_any_of("\t"));
    kind = fields.front();
    for (const std::string& field : fields) {
      const std::size_t equals = field.find('=');
      if (equals == std::string::npos) continue;
      values.emplace_back(dat::escaped(field.substr(0, equals)), field.substr(equals + 1));
    }
  }

  std::string text(std::string_view key) const {
    const auto found = std::ranges::find(values, key, &Value::first);
    return found != values.end() ? dat::escaped(found->second) : "";
  }
  std::uint64_t number(std::string_view key) const {
    return std::strtoull(text(key).c_str(), nullptr, 10);
  }

  using Value = std::pair<std::string, std::string>;
  std::string kind;
  std::vector<Value> values;
};

JobEndpoint endpoint_from(const Fields& fields) {
  return {.handle = fields.text("handle"),
          .state = fields.text("state"),
          .transport = fields.text("transport"),
          .peer = fields.text("peer"),
          .waits_for = fields.text("waits_for"),
          .qualifier = fields.number("qualifier"),
          .requested = {fields.number("requests_done"), fields.number("request_bytes")},
          .received = {fields.number("receives_done"), fields.number("receive_bytes")},
          .requests = {fields.number("requests"), fields.number("max_requests")},
          .receives = {fields.number("receives"), fields.number("max_receives")}};
}

JobAdapter parse_answer(const std::string& answer) {
  JobAdapter adapter;
  std::istringstream lines(answer);
  for (std::string line; std::getline(lines, line);) {
    const Fields fields(line);
    if (fields.kind == "ia") {
      adapter.name = fields.text("name");
      adapter.provider = fields.text("provider");
      adapter.address = fields.text("address");
      adapter.workers = fields.number("workers");
      adapter.registered_bytes = fields.number("registered_bytes");
    } else if (fields.kind == "objects") {
      for (const auto& [type, count] : fields.values) {
        adapter.objects.emplace_back(type, fields.number(type));
      }
    } else if (fields.kind == "listener") {
      adapter.listeners.push_back(fields.number("qualifier"));
    } else if (fields.kind == "ep") {
      adapter.endpoints.push_back(endpoint_from(fields));
    }
  }
  return adapter;
}

std::set<std::string> socket_names(const std::string& prefix) {
  std::ifstream sockets("/proc/net/unix");
  if (!sockets) throw std::system_error(errno, std::generic_category(), "/proc/net/unix");
  const std::string mark = " @" + prefix;
  std::set<std::string> names;
  for (std::string line; std::getline(sockets, line);) {
    if (const std::size_t at = line.find(mark); at != std::string::npos) {
      names.insert(line.substr(at + 2));
    }
  }
  return names;
}

/// What /proc says of a process, under a heading such as "State:".
std::string status_of(pid_t pid, std::string_view heading) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(heading)) return line.substr(heading.size() + 1);
  }
  return {};
}

bool is_stopped(pid_t pid) {
  const std::string state = status_of(pid, "State:");
  return state.starts_with('T') || state.starts_with('t');
}

/// One look at one IA.
class Inquiry {
 public:
  explicit Inquiry(const std::string& name)
      : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
    if (socket_ < 0)
      throw std::system_error(errno, std::generic_category(), "cannot open a socket");
    const dat::job::SocketName address(name);
    socklen_t size = sizeof owner_;
    if (connect(socket_, address.get(), address.size) == 0) {
      getsockopt(socket_, SOL_SOCKET, SO_PEERCRED, &owner_, &size);
    } else if (errno == EAGAIN) {
      // Earlier looks have filled the backlog of a process that does not answer.
      owner_.pid =
          static_cast<pid_t>(std::strtol(&name[dat::job::name_prefix.size()], nullptr, 10));
      owner_.uid = std::strtoul(status_of(owner_.pid, "Uid:").c_str(), nullptr, 10);
    }
  }
  Inquiry(const Inquiry&) = delete;
  Inquiry& operator=(const Inquiry&) = delete;
  ~Inquiry() { close(socket_); }

  /// 0 if the process has gone, is another user's or is outside this pid namespace.
  pid_t pid() const { return owner_.uid == geteuid() || geteuid() == 0 ? owner_.pid : 0; }

  /// Empty unless it is whole.
  std::optional<std::string> answer() const {
    std::string text;
    std::array<char, 1 << 16> piece{};
    pollfd readable{.fd = socket_, .events = POLLIN};
    const Clock::time_point end = Clock::now() + 4 * patience;
    while (text.size() < longest_answer && Clock::now() < end &&
           poll(&readable, 1, patience.count()) == 1) {
      const ssize_t count = read(socket_, piece.data(), piece.size());
      if (count <= 0) break;
      text.append(piece.data(), count);
    }
    if (!text.ends_with(dat::job::end_line)) return std::nullopt;
    return text;
  }

 private:
  int socket_;
  ucred owner_{};
};

}  // namespace

const char* name_of(Job::State state) {
  constexpr std::array names{"running", "stopped", "silent"};
  return names.at(static_cast<std::size_t>(state));
}

std::vector<Job> find_jobs(std::optional<pid_t> only) {
  std::map<pid_t, Job> by_pid;
  std::string prefix(dat::job::name_prefix);
  if (only) {
    // A process names its socket by the pid that it has in its own pid namespace, which comes last.
    const std::string pids = status_of(*only, "NSpid:");
    prefix += pids.substr(pids.rfind('\t') + 1) + '/';
  }
  for (const std::string& name : socket_names(prefix)) {
    const Inquiry inquiry(name);
    const pid_t pid = inquiry.pid();
    if (pid == 0 || pid != only.value_or(pid)) continue;
    Job& job =
        by_pid.try_emplace(pid, Job{pid, dat::escaped(status_of(pid, "Name:"))}).first->second;
    if (is_stopped(pid)) {
      job.state = Job::State::stopped;
    } else if (const std::optional<std::string> answer = inquiry.answer()) {
      job.adapters.push_back(parse_answer(*answer));
      job.adapters.back().socket_name = name;
    } else {
      job.state = Job::State::silent;
    }
  }
  std::vector<Job> jobs;
  jobs.reserve(by_pid.size());
  for (auto& [pid, job] : by_pid) jobs.push_back(std::move(job));
  return jobs;
}

void add_rates(std::vector<Job>& now, const std::vector<Job>& before,
               std::chrono::duration<double> elapsed) {
  std::map<std::pair<std::string, std::string>, const JobEndpoint*> earlier;
  for (const Job& job : before) {
    for (const JobAdapter& adapter : job.adapters) {
      for (const JobEndpoint& endpoint : adapter.endpoints) {
        earlier[{adapter.socket_name, endpoint.handle}] = &endpoint;
      }
    }
  }
  const auto set_rate = [elapsed](JobEndpoint::Traffic& traffic, const JobEndpoint::Traffic& was) {
    if (traffic.bytes < was.bytes) return;  // a new endpoint has the handle
    traffic.bytes_per_second = static_cast<double>(traffic.bytes - was.bytes) / elapsed.count();
  };
  for (Job& job : now) {
    for (JobAdapter& adapter : job.adapters) {
      for (JobEndpoint& endpoint : adapter.endpoints) {
        const auto found = earlier.find({adapter.socket_name, endpoint.handle});
        if (found == earlier.end()) continue;
        set_rate(endpoint.requested, found->second->requested);
        set_rate(endpoint.received, found->second->received);
      }
    }
  }
}

}  // namespace datinfo
