#pragma once

#include <string>
#include <string_view>

namespace dat {

/// Undoes what editors, word processors and web pages do to a text file. The result is UTF-8 (bytes
/// that mean nothing there are kept, since a path may hold any), its lines end in '\n', and its
/// blanks and quotes are ASCII.
std::string plain_text(std::string_view bytes);

}  // namespace dat
