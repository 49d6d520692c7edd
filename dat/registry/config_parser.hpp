// The syntax of dat.conf.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"
#include "dat/registry/entry.hpp"

namespace dat {

struct SkippedLine {
  enum class Kind {
    malformed,
    misencoded,
    prose,  // a title or a note, with nothing of an entry about it
  };

  [[nodiscard]] bool is_prose() const { return kind == Kind::prose; }

  unsigned line;
  std::string name;   // its first field, as written
  std::string cause;  // safe to print
  Kind kind;
};

struct ParsedConfig {
  std::vector<Entry> entries;
  std::vector<SkippedLine> skipped;
  std::string refusal;  // why the whole file is ignored; empty if it is not, or if none is needed
  bool misencoded = false;  // which is then the reason for the refusal
};

/// Takes any bytes at all. A bad line is skipped, and the others still count.
DAPPLE_EXPORT ParsedConfig parse_config(std::string_view bytes);

}  // namespace dat
