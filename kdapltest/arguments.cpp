#include "kdapltest/arguments.hpp"

#include <fmt/core.h>

#include <utility>

#include "dat/registry/config_tokenizer.hpp"
#include "kdapltest/plan.hpp"

namespace kdapltest {
namespace {

constexpr std::string_view script_option = "-f";
constexpr int max_scripts = 16;

/// Whether a word is an operation's type or one of its numbers, and not the address of a host.
bool can_end_operation(std::string_view word) {
  return word == "SR" || word == "RW" || word == "RR" ||
         (word.find_first_of("0123456789") == 0 && word.find_first_of(".:") == word.npos);
}

class Scanner {
 public:
  Scanner(std::span<const std::string> words, Syntax syntax, const ScriptReader& read_script)
      : words_(words.begin(), words.end()), syntax_(syntax), read_script_(read_script) {}

  Arguments run() && {
    bool after_operation = false;
    while (!words_.empty()) {
      const std::string word = take_word();
      // Straight after an operation, -f is that operation's flag.
      const bool operand =
          word.size() < 2 || word[0] != '-' || (word == script_option && after_operation);
      if (operand) {
        found_.operands.push_back(word);
      } else if (word[1] == '-') {
        scan_long(word);
      } else {
        scan_letters(word);
      }
      after_operation = operand && can_end_operation(word);
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] Takes takes(std::string_view name) const {
    return name == script_option ? Takes::value : syntax_(name);
  }

  std::string take_word() {
    std::string word = std::move(words_.front());
    words_.pop_front();
    return word;
  }

  void scan_long(std::string_view word) {
    const size_t equals = word.find('=');
    const std::string name(word.substr(0, equals));
    if (equals == std::string_view::npos) return add(name, take_value(name));
    if (takes(name) == Takes::nothing) throw BadInput(fmt::format("{} takes no value", name));
    add(name, std::string(word.substr(equals + 1)));
  }

  void scan_letters(std::string_view word) {
    for (size_t at = 1; at < word.size(); ++at) {
      const std::string name{'-', word[at]};
      if (takes(name) == Takes::value && at + 1 < word.size()) {
        return add(name, std::string(word.substr(at + 1)));
      }
      add(name, take_value(name));
    }
  }

  /// The next word, if it belongs to this option.
  std::string take_value(std::string_view name) {
    const Takes wanted = takes(name);
    if (wanted == Takes::value && words_.empty())
      throw BadInput(fmt::format("{} needs a value", name));
    const bool range_follows = !words_.empty() && !words_.front().starts_with('-') &&
                               words_.front().find(':') != std::string::npos;
    return wanted == Takes::value || (wanted == Takes::range && range_follows) ? take_word() : "";
  }

  void add(const std::string& name, std::string value) {
    if (name == script_option) return include(value);
    found_.options.push_back({name, std::move(value)});
  }

  void include(const std::string& path) {
    if (++scripts_ > max_scripts) {
      throw BadInput(
          fmt::format("more than {} scripts; does {:?} name itself?", max_scripts, path));
    }
    const std::vector<std::string> script = split_script(read_script_(path));
    // With no words the command would quietly become a server.
    if (script.empty()) throw BadInput(fmt::format("the script {:?} is empty", path));
    words_.insert(words_.begin(), script.begin(), script.end());
  }

  std::deque<std::string> words_;
  Syntax syntax_;
  const ScriptReader& read_script_;
  int scripts_ = 0;
  Arguments found_;
};

}  // namespace

std::vector<std::string> split_script(std::string_view script) {
  if (script.size() > max_script_size) {
    throw BadInput(fmt::format("a script may hold at most {}", size_text(max_script_size)));
  }
  if (script.find('\0') != std::string_view::npos) {
    throw BadInput(
        "the script holds a null byte, so it is not UTF-8; if it is UTF-16, convert it with "
        "\"iconv -f UTF-16 -t UTF-8\"");
  }

  std::vector<std::string> words;
  for (dat::Tokenizer tokenizer(script); !tokenizer.done();) {
    dat::Line line = tokenizer.next_line();
    if (line.fault != nullptr) {
      throw BadInput(fmt::format("line {} of the script: {}", line.number, line.fault));
    }
    for (dat::Field& field : line.fields) {
      // A lone backslash is what is left of a command pasted from a shell script.
      if (field.text != "\\") words.push_back(std::move(field.text));
    }
  }
  return words;
}

std::string excerpt(std::string_view word) {
  constexpr size_t shown = 60;
  return fmt::format("{:?}{}", word.substr(0, shown), word.size() > shown ? "..." : "");
}

Arguments scan(std::span<const std::string> words, Syntax syntax, const ScriptReader& read_script) {
  return Scanner(words, syntax, read_script).run();
}

}  // namespace kdapltest
