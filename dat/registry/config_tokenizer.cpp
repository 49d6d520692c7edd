#include "dat/registry/config_tokenizer.hpp"

#include <algorithm>
#include <array>

namespace dat {

namespace {

/// The start of some text: one byte, or a sequence that stands for an ASCII character.
struct Character {
  std::string_view bytes;
  std::string_view meaning;  // empty if it is invisible
};

constexpr auto look_alikes = std::to_array<Character>({
    {"\r\n", "\n"},   {"\r", "\n"},     {"\u0085", "\n"}, {"\u2028", "\n"}, {"\u2029", "\n"},
    {"\t", " "},      {"\v", " "},      {"\f", " "},      {"\x1a", " "},    {"\u00a0", " "},
    {"\u2002", " "},  {"\u2003", " "},  {"\u2007", " "},  {"\u2009", " "},  {"\u200a", " "},
    {"\u202f", " "},  {"\u3000", " "},  {"\ufeff", ""},   {"\u00ad", ""},   {"\u200b", ""},
    {"\u200e", ""},   {"\u200f", ""},   {"\u2060", ""},   {"\u201c", "\""}, {"\u201d", "\""},
    {"\u201e", "\""}, {"\u00ab", "\""}, {"\u00bb", "\""}, {"\u2018", "'"},  {"\u2019", "'"},
    {"\u2010", "-"},  {"\u2011", "-"},  {"\u2013", "-"},  {"\u2212", "-"},
});

/// The end of the text reads as the end of a line.
Character peek(std::string_view text) {
  if (text.empty()) return {"", "\n"};
  if (text.front() < ' ' || text.front() > '~') {
    for (const Character& each : look_alikes) {
      if (text.starts_with(each.bytes)) return each;
    }
  }
  return {text.substr(0, 1), text.substr(0, 1)};
}

Character take(std::string_view& text) {
  const Character first = peek(text);
  text.remove_prefix(first.bytes.size());
  return first;
}

bool at_line_end(std::string_view text) { return peek(text).meaning == "\n"; }
bool at_field_end(std::string_view text) { return at_line_end(text) || peek(text).meaning == " "; }

std::string_view without_leading_blanks(std::string_view text) {
  while (peek(text).meaning == " " || peek(text).meaning.empty()) take(text);
  return text;
}

/// Whether the next straight `quote` on this line ends a field, rather than starting another.
bool has_straight_partner(std::string_view text, char quote) {
  const std::size_t next = text.find_first_of(std::string{quote, '\n', '\r'});
  return next != std::string_view::npos && text[next] == quote &&
         (next == 0 || text[next - 1] != ' ');
}

}  // namespace

Line Tokenizer::next_line() {
  Line line{.number = line_number_};
  for (skip_separators(); !at_line_end(rest_) && rest_.front() != '#'; skip_separators()) {
    const std::string_view first = peek(rest_).meaning;
    line.fields.push_back(first == "\"" || first == "'" ? quoted_field(line) : bare_field(line));
    const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\t'; };
    if (std::ranges::any_of(line.fields.back().text, is_control)) {
      line.fault = "it holds a control character";
    }
  }
  skip_rest_of_line();
  return line;
}

/// A backslash with nothing visible after it.
bool Tokenizer::at_continuation() const {
  return rest_.starts_with('\\') && at_line_end(without_leading_blanks(rest_.substr(1)));
}

void Tokenizer::skip_rest_of_line() {
  while (take(rest_).meaning != "\n") continue;
  ++line_number_;
}

void Tokenizer::skip_separators() {
  rest_ = without_leading_blanks(rest_);
  while (at_continuation()) {
    skip_rest_of_line();
    rest_ = without_leading_blanks(rest_);
  }
}

Field Tokenizer::bare_field(Line& line) {
  Field field;
  while (!at_field_end(rest_) && !at_continuation()) field.text += take(rest_).meaning;
  if (field.text.find('"') != std::string::npos) line.fault = "a quote stands inside a field";
  return field;
}

Field Tokenizer::quoted_field(Line& line) {
  const Character opening = take(rest_);
  // Between two straight quotes a curly one is text. Otherwise an editor has curled either or both.
  const bool straight =
      opening.bytes == opening.meaning && has_straight_partner(rest_, opening.bytes.front());
  Field field{.quoted = true};
  while (!at_line_end(rest_)) {
    const Character next = take(rest_);
    if ((straight ? next.bytes : next.meaning) == opening.meaning) return field;
    field.text += next.bytes == "\\" && !at_line_end(rest_) ? take(rest_).bytes : next.bytes;
  }
  line.fault = "a quote is not closed";
  return field;
}

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  while (!(text = without_leading_blanks(text)).empty()) {
    std::string& word = words.emplace_back();
    do {
      const Character next = take(text);
      if (!next.meaning.empty()) word += next.bytes;
    } while (!at_field_end(text));
  }
  return words;
}

}  // namespace dat
