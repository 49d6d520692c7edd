#include "dat/datinfo/table.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace datinfo {

void print_line(std::string line, std::size_t indent) {
  winsize terminal{};
  const bool wrap =
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col > 2 * indent;
  while (wrap && line.size() > terminal.ws_col) {
    const std::size_t blank = line.rfind(' ', terminal.ws_col);
    if (blank == std::string::npos || blank <= indent) break;
    std::puts(line.substr(0, blank).c_str());
    line.replace(0, blank + 1, indent, ' ');
  }
  std::puts(line.c_str());
}

void print_table(const std::vector<Row>& rows, const char* indent) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line = indent;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += row[i] + std::string(widths[i] + 2 - row[i].size(), ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    constexpr std::size_t continuation = 15;
    print_line(line, continuation);
  }
}

}  // namespace datinfo
