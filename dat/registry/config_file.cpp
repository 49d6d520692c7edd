#include "dat/registry/config_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <system_error>

#include "dat/base/diagnostics.hpp"
#include "dat/registry/exhaustion.hpp"
#include "dat/registry/locks.hpp"

namespace dat {

namespace {

struct Contents {
  std::string path;
  std::string bytes;
  int error = 0;

  bool operator==(const Contents&) const = default;
};

struct Snapshot {
  Contents contents;
  ConfigFile config;
};

Contents read_contents(const char* path) {
  // Opening a FIFO that has no writer must not block; reading one that has must.
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) {
    throw_if_exhausted("cannot read dat.conf");
    return {path, {}, errno};
  }
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* opened) { close(*opened); });
  fcntl(descriptor, F_SETFL, 0);

  Contents contents{path};
  std::array<char, 4096> block;
  while (contents.bytes.size() <= max_config_bytes) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) {
      throw_if_exhausted("cannot read dat.conf");
      return {path, {}, errno};
    }
    if (count > 0) contents.bytes.append(block.data(), count);
  }
  return {path, {}, EFBIG};
}

ConfigFile interpret(const Contents& contents, bool must_exist) {
  ConfigFile config{parse_config(contents.bytes), escaped(contents.path), contents.path};
  if (!config.refusal.empty()) {
    config.refusal = config.path + " is ignored: " + config.refusal;
  } else if (contents.error == EFBIG) {
    config.refusal = config.path + " is ignored: it is larger than " +
                     std::to_string(max_config_bytes >> 20) + " MiB";
  } else if (contents.error != 0 && (must_exist || contents.error != ENOENT)) {
    config.refusal =
        config.path + " cannot be read: " + std::generic_category().message(contents.error);
  }

  if (!config.refusal.empty()) log(Topic::warning, "%s", config.refusal.c_str());
  for (const SkippedLine& skipped : config.skipped) {
    log(Topic::warning, "%s: line skipped: %s", config.place(skipped.line).c_str(),
        skipped.cause.c_str());
  }
  log(Topic::setup, "%s: %zu entries", config.path.c_str(), config.entries.size());
  return config;
}

const char* default_path() {
  constexpr const char* usual = "/etc/dat.conf";
  constexpr const char* red_hat = "/etc/rdma/dat.conf";
  const bool missing = access(usual, F_OK) != 0 && errno == ENOENT;
  return missing && access(red_hat, F_OK) == 0 ? red_hat : usual;
}

bool is_pipe(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

}  // namespace

std::shared_ptr<const ConfigFile> current_config() {
  // Never destroyed: a thread may open an adapter while the process exits.
  static constinit std::shared_ptr<const Snapshot>* latest = nullptr;

  const char* override_path = secure_getenv("DAT_OVERRIDE");
  const bool overridden = override_path != nullptr && *override_path != '\0';
  const char* path = overridden ? override_path : default_path();

  std::shared_ptr<const Snapshot> snapshot;
  {
    const std::lock_guard lock(data_mutex());
    if (latest == nullptr) latest = new std::shared_ptr<const Snapshot>;
    snapshot = *latest;
  }
  // A pipe yields its bytes only once.
  if (snapshot == nullptr || snapshot->contents.path != path || !is_pipe(path)) {
    Contents contents = read_contents(path);
    if (snapshot == nullptr || snapshot->contents != contents) {
      ConfigFile config = interpret(contents, overridden);
      snapshot = std::make_shared<const Snapshot>(Snapshot{std::move(contents), std::move(config)});
      const std::lock_guard lock(data_mutex());
      *latest = snapshot;
    }
  }
  return {snapshot, &snapshot->config};
}

}  // namespace dat
