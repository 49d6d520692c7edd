// Finding and reading dat.conf.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "dat/base/export.hpp"
#include "dat/registry/config_parser.hpp"

namespace dat {

inline constexpr std::size_t max_config_bytes = std::size_t{1} << 20;

struct ConfigFile : ParsedConfig {
  std::string path;  // safe to print
  std::string raw_path;

  /// "PATH:LINE"
  [[nodiscard]] std::string place(unsigned line) const { return path + ':' + std::to_string(line); }
};

/// $DAT_OVERRIDE, or else /etc/dat.conf, or else /etc/rdma/dat.conf, as it is now. Its faults are
/// logged when it has changed.
DAPPLE_EXPORT std::shared_ptr<const ConfigFile> current_config();

}  // namespace dat
