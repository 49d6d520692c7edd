#include "test/support/network.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test/support/process.hpp"

#include "test/support/wait.hpp"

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

NetworkNamespace::NetworkNamespace(const char* path)
    : fd_(static_cast<int>(must_syscall(open(path, O_RDONLY | O_CLOEXEC), path))) {}

NetworkNamespace::Visit::Visit(const NetworkNamespace& network) : home_(current_namespace()) {
  network.enter();
}

void NetworkNamespace::enter() const { must_syscall(setns(fd_.get(), CLONE_NEWNET), "setns"); }

NetworkNamespace::Visit::~Visit() { setns(home_.get(), CLONE_NEWNET); }

void NetworkNamespace::run(const std::vector<std::string>& command, Where where) const {
  const Visit visit(*this);
  const Outcome outcome = Process(command).finish();
  if (outcome.status != 0) throw Failure(command[0] + " failed: " + outcome.err, where);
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
  // The kernel notes a link's carrier up to a second late.
  for (const NetworkNamespace* end : {this, &other}) {
    const Visit visit(*end);
    const Descriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    name.copy(request.ifr_name, sizeof request.ifr_name - 1);
    eventually([&] {
      must_syscall(ioctl(probe.get(), SIOCGIFFLAGS, &request), "SIOCGIFFLAGS");
      return (request.ifr_flags & IFF_RUNNING) != 0;
    });
  }
}

}  // namespace support
