// A dat.conf of the test's own, and other programs run under it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dat_test {

/// A file that lasts as long as this object.
class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents);
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string read() const;

 private:
  std::string path_;
};

/// Sets DAT_OVERRIDE for this process and those that it starts.
class DatConf : public TemporaryFile {
 public:
  explicit DatConf(std::string_view contents = "");
  ~DatConf();
  DatConf(const DatConf&) = delete;
  DatConf& operator=(const DatConf&) = delete;
};

/// A line of dat.conf.
std::string entry(const std::string& name, const std::string& api = "u2.0",
                  const std::string& library = "libdapl-tcp.so.2",
                  const std::string& instance_data = "lo 0");

/// A file of the build tree.
std::string built(const std::string& path);

struct Outcome {
  int status;  // as a shell gives it
  std::string out;
  std::string err;
};

/// Runs a shell command, for at most two minutes.
Outcome run(const std::string& command);

/// The command of test/dat/exchange.c. Each API is "udapl2", "udapl1" or "kdapl".
std::string exchange(const std::string& server_api, const std::string& server_adapter,
                     const std::string& client_api, const std::string& client_adapter);

}  // namespace dat_test
