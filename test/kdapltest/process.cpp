#include "test/kdapltest/process.hpp"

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

#include "kdapltest/text.hpp"

namespace testing_kdapl {
namespace {

using kdapltest::text;
using support::Descriptor;
using Clock = std::chrono::steady_clock;

template <typename Result>
Result checked(Result result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

struct Line {
  Descriptor ours;
  Descriptor theirs;
};

Line socket_line() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Line pipe_from_child() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Line file_line(const std::string& path, int flags) {
  return {{}, Descriptor(checked(open(path.c_str(), flags | O_CLOEXEC), "open"))};
}

Line terminal_line() {
  Descriptor master(checked(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "posix_openpt"));
  checked(unlockpt(master.get()), "unlockpt");
  Line line = file_line(ptsname(master.get()), O_WRONLY | O_NOCTTY);
  line.ours = std::move(master);
  return line;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
  return out << "status " << outcome.status << "\n" << outcome.out << outcome.err;
}

Process::Process(std::string_view program, std::string_view arguments, const Launch& launch) {
  std::vector<std::string> words = words_of(arguments);
  words.insert(words.begin(), text(program.starts_with('/') ? "" : BUILD_ROOT "/", program));
  std::vector<std::string> environment = launch.environment;
  for (char** each = environ; *each != nullptr; ++each) environment.emplace_back(*each);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(environment);

  std::array<Line, 3> lines{
      launch.input.empty() ? socket_line() : file_line(launch.input, O_RDONLY),
      launch.output.empty() ? pipe_from_child() : file_line(launch.output, O_WRONLY),
      launch.terminal ? terminal_line() : pipe_from_child()};
  pid_ = checked(fork(), "fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int stream = 0; stream < 3; ++stream) dup2(lines[stream].theirs.get(), stream);
    execve(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  input_ = std::move(lines[0].ours);
  streams_ = {std::move(lines[1].ours), std::move(lines[2].ours)};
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
    throw std::runtime_error(text("the deadline passed; so far:\n", outcome_.out, outcome_.err));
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
  const Clock::time_point limit = Clock::now() + deadline;
  while (count_of(outcome_.out, wanted) + count_of(outcome_.err, wanted) < times) {
    if (!read_more(limit)) return false;
  }
  return true;
}

std::string Process::await(std::string_view wanted, size_t times) {
  if (!says(wanted, times)) {
    throw std::runtime_error(
        text("it ended before \"", wanted, "\":\n", outcome_.out, outcome_.err));
  }
  return outcome_.out + outcome_.err;
}

std::string Process::await_qualifier() {
  const std::string output = await("qualifier");
  return std::to_string(
      std::stoul(output.substr(output.find_first_of("0123456789", output.find("qualifier")))));
}

std::string Process::take_output(size_t size) {
  const Clock::time_point limit = Clock::now() + deadline;
  while (outcome_.out.size() < size && read_more(limit)) continue;
  std::string taken = outcome_.out.substr(0, size);
  outcome_.out.erase(0, size);
  return taken;
}

void Process::feed(std::string_view input) const {
  while (!input.empty()) {
    input.remove_prefix(
        checked(send(input_.get(), input.data(), input.size(), MSG_NOSIGNAL), "send"));
  }
}

void Process::signal(int number) const {
  if (pid_ > 0) kill(pid_, number);
}

Outcome Process::finish() {
  input_ = Descriptor();
  const Clock::time_point limit = Clock::now() + deadline;
  while (read_more(limit)) {
  }
  int status = 0;
  if (pid_ > 0 && waitpid(std::exchange(pid_, -1), &status, 0) > 0) {
    outcome_.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return outcome_;
}

size_t Process::open_descriptors() const {
  DIR* const folder = opendir(text("/proc/", pid_, "/fd").c_str());
  if (folder == nullptr) throw std::system_error(errno, std::generic_category(), "opendir");
  size_t count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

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

TemporaryFile::TemporaryFile(std::string_view content)
    : path_("/tmp/kdapltest-XXXXXX"),
      file_(checked(mkostemp(path_.data(), O_CLOEXEC), "mkostemp")) {
  while (!content.empty())
    content.remove_prefix(checked(write(file_.get(), content.data(), content.size()), "write"));
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

std::string TemporaryFile::read(size_t offset, size_t most) const {
  std::string content(most, '\0');
  content.resize(
      checked(pread(file_.get(), content.data(), most, static_cast<off_t>(offset)), "pread"));
  return content;
}

void TemporaryFile::resize(size_t size) const {
  checked(ftruncate(file_.get(), static_cast<off_t>(size)), "ftruncate");
}

}  // namespace testing_kdapl
