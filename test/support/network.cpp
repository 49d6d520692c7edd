#include "test/support/network.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

namespace support {
namespace {

Descriptor current_namespace() {
  return Descriptor(must_syscall(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open"));
}

void raise_loopback() {
  const Descriptor control(must_syscall(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP;
  must_syscall(ioctl(control.get(), SIOCSIFFLAGS, &request), "SIOCSIFFLAGS");
}

}  // namespace

bool NetworkNamespace::available() {
  try {
    const NetworkNamespace trial;
    return true;
  } catch (const Failure&) {
    return false;
  }
}

NetworkNamespace::NetworkNamespace() {
  const Descriptor home = current_namespace();
  must_syscall(unshare(CLONE_NEWNET), "unshare");
  fd_ = current_namespace();
  must_syscall(setns(home.get(), CLONE_NEWNET), "setns");
  const Visit visit(*this);
  raise_loopback();
}

NetworkNamespace::Visit::Visit(const NetworkNamespace& network) : home_(current_namespace()) {
  must_syscall(setns(network.fd_.get(), CLONE_NEWNET), "setns");
}

NetworkNamespace::Visit::~Visit() { setns(home_.get(), CLONE_NEWNET); }

void NetworkNamespace::run(std::vector<std::string> command, Where where) const {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const Visit visit(*this);
  pid_t pid = 0;
  errno = posix_spawnp(&pid, arguments[0], nullptr, nullptr, arguments.data(), environ);
  must_syscall(errno == 0 ? 0 : -1, arguments[0], where);
  int status = 0;
  must_syscall(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), "waitpid", where);
  if (status != 0) throw Failure(command[0] + " failed", where);
}

void NetworkNamespace::link(const std::string& name, const std::string& address,
                            const NetworkNamespace& other, const std::string& other_address) const {
  const std::string other_path =
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(other.fd_.get());
  run({"ip", "link", "add", name, "type", "veth", "peer", "name", name, "netns", other_path});
  run({"ip", "address", "add", address, "dev", name});
  other.run({"ip", "address", "add", other_address, "dev", name});
  run({"ip", "link", "set", name, "up"});
  other.run({"ip", "link", "set", name, "up"});
}

}  // namespace support
