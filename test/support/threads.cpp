#include "test/support/threads.hpp"

#include <dirent.h>

#include <fstream>
#include <memory>
#include <string>

#include "test/support/codes.hpp"

namespace support {

std::vector<pid_t> thread_ids() {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/task"), closedir);
  if (!folder) throw Failure("cannot read /proc/self/task");
  std::vector<pid_t> ids;
  while (const dirent* entry = readdir(folder.get())) {
    if (entry->d_name[0] != '.') ids.push_back(std::stoi(entry->d_name));
  }
  return ids;
}

ThreadStatus thread_status(pid_t id) {
  std::ifstream file("/proc/self/task/" + std::to_string(id) + "/status");
  ThreadStatus status;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("State:\tS")) status.asleep = true;
    if (line.starts_with("SigBlk:")) status.blocked_signals = std::stoull(line.substr(7), {}, 16);
    if (line.find("voluntary_ctxt_switches:") != std::string::npos) {
      status.context_switches += std::stoull(line.substr(line.find(':') + 1));
    }
  }
  return status;
}

}  // namespace support
