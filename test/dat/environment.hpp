// A dat.conf of the test's own, and other programs run under it.
#pragma once

#include <string>
#include <string_view>

#include "test/support/process.hpp"
#include "test/support/temporary_file.hpp"

namespace dat_test {

using support::built;
using support::Outcome;
using support::run_shell;
using support::TemporaryFile;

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

/// The command of test/dat/exchange.c. Each API is "udapl2", "udapl1" or "kdapl".
std::string exchange(const std::string& server_api, const std::string& server_adapter,
                     const std::string& client_api, const std::string& client_adapter);

}  // namespace dat_test
