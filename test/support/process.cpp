#include "test/support/process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "test/support/failure.hpp"

namespace support {
namespace {

using Clock = std::chrono::steady_clock;

struct Pipe {
  Descriptor ours;
  Descriptor theirs;
};

Pipe socket_pair() {
  std::array<int, 2> ends{};
  must_syscall(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Pipe pipe_from_child() {
  std::array<int, 2> ends{};
  must_syscall(pipe2(ends.data(), O_CLOEXEC), "pipe2");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Pipe from_file(const std::string& path, int flags) {
  return {{}, Descriptor(must_syscall(open(path.c_str(), flags | O_CLOEXEC), "open"))};
}

Pipe terminal() {
  Descriptor master(must_syscall(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "posix_openpt"));
  must_syscall(unlockpt(master.get()), "unlockpt");
  Pipe pipe = from_file(ptsname(master.get()), O_WRONLY | O_NOCTTY);
  pipe.ours = std::move(master);
  return pipe;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> command_of(std::string_view program, std::string_view arguments) {
  std::vector<std::string> words = words_of(arguments);
  words.insert(words.begin(), program.starts_with('/') ? std::string(program) : built(program));
  return words;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
  return out << "status " << outcome.status << "\n" << outcome.out << outcome.err;
}

Process::Process(std::string_view program, std::string_view arguments, const Launch& launch)
    : Process(command_of(program, arguments), launch) {}

Process::Process(std::vector<std::string> command, const Launch& launch) {
  std::vector<std::string> environment = launch.environment;
  for (char** each = environ; *each != nullptr; ++each) environment.emplace_back(*each);
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(environment);

  std::array<Pipe, 3> pipes{
      launch.input.empty() ? socket_pair() : from_file(launch.input, O_RDONLY),
      launch.output.empty() ? pipe_from_child() : from_file(launch.output, O_WRONLY),
      launch.terminal ? terminal() : pipe_from_child()};
  pid_ = static_cast<pid_t>(must_syscall(fork(), "fork"));
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int stream = 0; stream < 3; ++stream) dup2(pipes[stream].theirs.get(), stream);
    execvpe(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  input_ = std::move(pipes[0].ours);
  streams_ = {std::move(pipes[1].ours), std::move(pipes[2].ours)};
}

Process::~Process() {
  if (pid_ < 0) return;
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::read_more(Clock::time_point limit) {
  if (streams_[0].get() < 0 && streams_[1].get() < 0) return false;
  std::array<pollfd, 2> waits{{{streams_[0].get(), POLLIN, 0}, {streams_[1].get(), POLLIN, 0}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(limit - Clock::now()).count();
  if (left <= 0 || poll(waits.data(), waits.size(), static_cast<int>(left)) == 0) {
    throw std::runtime_error("the deadline passed; so far:\n" + outcome_.out + outcome_.err);
  }
  for (size_t index = 0; index < waits.size(); ++index) {
    if (waits[index].revents == 0) continue;
    std::array<char, 65536> chunk;
    const ssize_t count = read(waits[index].fd, chunk.data(), chunk.size());
    if (count > 0) {
      (index == 0 ? outcome_.out : outcome_.err).append(chunk.data(), count);
    } else {
      streams_[index] = Descriptor();
    }
  }
  return true;
}

bool Process::says(std::string_view wanted, size_t times) {
  const Clock::time_point limit = Clock::now() + program_deadline;
  while (count_of(outcome_.out, wanted) + count_of(outcome_.err, wanted) < times) {
    if (!read_more(limit)) return false;
  }
  return true;
}

std::string Process::await(std::string_view wanted, size_t times) {
  if (!says(wanted, times)) {
    throw std::runtime_error("it ended before \"" + std::string(wanted) + "\":\n" + outcome_.out +
                             outcome_.err);
  }
  return outcome_.out + outcome_.err;
}

std::string Process::await_qualifier() {
  const std::string output = await("qualifier");
  return std::to_string(
      std::stoul(output.substr(output.find_first_of("0123456789", output.find("qualifier")))));
}

std::string Process::take_output(size_t size) {
  const Clock::time_point limit = Clock::now() + program_deadline;
  while (outcome_.out.size() < size && read_more(limit)) continue;
  std::string taken = outcome_.out.substr(0, size);
  outcome_.out.erase(0, size);
  return taken;
}

void Process::feed(std::string_view input) const {
  while (!input.empty()) {
    input.remove_prefix(
        must_syscall(send(input_.get(), input.data(), input.size(), MSG_NOSIGNAL), "send"));
  }
}

void Process::signal(int number) const {
  if (pid_ > 0) kill(pid_, number);
}

Outcome Process::finish() {
  input_ = Descriptor();
  const Clock::time_point limit = Clock::now() + program_deadline;
  while (read_more(limit)) {
  }
  int status = 0;
  if (pid_ > 0 && waitpid(std::exchange(pid_, -1), &status, 0) > 0) {
    outcome_.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return outcome_;
}

size_t Process::open_descriptors() const {
  DIR* const folder = opendir(("/proc/" + std::to_string(pid_) + "/fd").c_str());
  if (folder == nullptr) throw std::system_error(errno, std::generic_category(), "opendir");
  size_t count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

Outcome run_shell(const std::string& script) {
  return Process(std::vector<std::string>{"sh", "-c", script}).finish();
}

std::string built(std::string_view path) { return BUILD_ROOT "/" + std::string(path); }

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  for (size_t at = 0; at < line.size();) {
    const std::string_view word = line.substr(at, line.find(' ', at) - at);
    if (!word.empty()) words.emplace_back(word);
    at += word.size() + 1;
  }
  return words;
}

size_t count_of(std::string_view whole, std::string_view part) {
  size_t count = 0;
  for (size_t at = whole.find(part); at != std::string_view::npos; at = whole.find(part, at + 1))
    ++count;
  return count;
}

}  // namespace support
