// Sorts the words of a command line, and of its scripts, into options and operands.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kdapltest {

inline constexpr size_t max_script_size = size_t{1} << 20;

/// The words of a script, which has the blanks, quotes and comments of dat.conf. Throws BadInput.
std::vector<std::string> split_script(std::string_view script);

/// The start of a word for a message, in quotes and safe for a terminal.
std::string excerpt(std::string_view word);

/// Gives the contents of the script that `-f` names.
using ScriptReader = std::function<std::string(const std::string& path)>;

/// What follows an option. A range, such as 8:1M, may be left out.
enum class Takes { nothing, value, range };

/// Tells that of the option with this name, as in "-i" or "--json". Throws BadInput if none has it.
using Syntax = Takes (*)(std::string_view name);

struct Option {
  std::string name;
  std::string value;
};

struct Arguments {
  std::vector<Option> options;
  std::deque<std::string> operands;
};

/// The words of each script take the place of its -f. Throws BadInput.
Arguments scan(std::span<const std::string> words, Syntax syntax, const ScriptReader& read_script);

}  // namespace kdapltest
