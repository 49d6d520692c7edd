// Lines and tables on standard output.
#pragma once

#include <string>
#include <vector>

namespace datinfo {

using Row = std::vector<std::string>;

/// On a terminal, breaks the line between words and indents the rest. Scripts get it whole.
void print_line(std::string line, std::size_t indent);
void print_table(const std::vector<Row>& rows, const char* indent = "");

}  // namespace datinfo
