// Splits dat.conf, which is UTF-8, into lines of fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dat/base/export.hpp"

namespace dat {

struct Field {
  std::string text;
  bool quoted = false;
};

struct Line {
  unsigned number = 0;
  std::vector<Field> fields;
  const char* fault = nullptr;  // why the fields cannot be trusted
};

/// Drops comments and joins continued lines. Outside quotes, the spaces, quotes and dashes that
/// word processors and web pages put in count as their ASCII forms. Inside, every byte is kept.
class Tokenizer {
 public:
  explicit Tokenizer(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  DAPPLE_EXPORT Line next_line();

 private:
  [[nodiscard]] bool at_continuation() const;
  void skip_rest_of_line();
  void skip_separators();
  Field bare_field(Line& line);
  Field quoted_field(Line& line);

  std::string_view rest_;
  unsigned line_number_ = 1;
};

/// The words of a field such as the instance data, between blanks of any kind.
DAPPLE_EXPORT std::vector<std::string> words_of(std::string_view text);

}  // namespace dat
