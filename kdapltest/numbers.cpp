#include "kdapltest/numbers.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "kdapltest/arguments.hpp"
#include "kdapltest/plan.hpp"

namespace kdapltest {
namespace {

struct Unit {
  std::string_view name;
  uint64_t factor;
};

constexpr uint64_t kilo = 1000, mega = kilo * kilo, giga = mega * kilo;
constexpr uint64_t kibi = 1024, mebi = kibi * kibi, gibi = mebi * kibi;

// clang-format off
constexpr auto count_units = std::to_array<Unit>({
    {"", 1}, {"K", kilo}, {"M", mega}, {"G", giga}, {"k", kilo}, {"m", mega}, {"g", giga}});
constexpr auto size_units = std::to_array<Unit>({
    {"", 1}, {"K", kibi}, {"M", mebi}, {"G", gibi}, {"k", kibi}, {"m", mebi}, {"g", gibi},
    {"B", 1}, {"KiB", kibi}, {"MiB", mebi}, {"GiB", gibi}, {"kB", kilo}, {"MB", mega}, {"GB", giga}});
constexpr auto millisecond_units = std::to_array<Unit>({{"", kilo}, {"s", kilo}});
constexpr auto rate_units = std::to_array<Unit>({
    {"kbit", kilo / 8}, {"Mbit", mega / 8}, {"Gbit", giga / 8},
    {"kB", kilo}, {"MB", mega}, {"GB", giga}, {"KiB", kibi}, {"MiB", mebi}, {"GiB", gibi}});
// clang-format on

/// The number that starts the word, and the factor of the unit that ends it.
template <typename Number>
std::optional<std::pair<Number, uint64_t>> split(std::string_view word,
                                                 std::span<const Unit> units) {
  Number number = 0;
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc{}) return std::nullopt;
  for (const auto& [name, factor] : units) {
    if (word.substr(stop - word.data()) == name) return std::pair(number, factor);
  }
  return std::nullopt;
}

uint64_t parse_whole(std::string_view what, std::string_view word, std::span<const Unit> units,
                     uint64_t least, uint64_t most) {
  if (const auto parts = split<uint64_t>(word, units)) {
    const auto [number, factor] = *parts;
    if (number <= most / factor && number * factor >= least) return number * factor;
  }
  throw BadInput(
      fmt::format("{} must be a number from {} to {}, not {}", what, least, most, excerpt(word)));
}

/// Zero if the word is no finite number with one of the units.
double parse_real(std::string_view word, std::span<const Unit> units) {
  const auto parts = split<double>(word, units);
  const double value = parts ? parts->first * static_cast<double>(parts->second) : 0;
  return std::isfinite(value) ? value : 0;
}

}  // namespace

uint32_t parse_count(std::string_view what, std::string_view word, uint32_t least, uint32_t most) {
  return static_cast<uint32_t>(parse_whole(what, word, count_units, least, most));
}

uint64_t parse_size(std::string_view what, std::string_view word, uint64_t least, uint64_t most) {
  return parse_whole(what, word, size_units, least, most);
}

std::chrono::milliseconds parse_duration(std::string_view what, std::string_view word) {
  const std::chrono::duration<double, std::milli> duration(parse_real(word, millisecond_units));
  if (duration.count() < 1 || duration > max_duration) {
    throw BadInput(fmt::format("{} must be from 0.001 to {} seconds, not {}", what,
                               max_duration.count(), excerpt(word)));
  }
  return std::chrono::round<std::chrono::milliseconds>(duration);
}

double parse_rate(std::string_view what, std::string_view word) {
  const double rate =
      parse_real(word.substr(0, word.size() - (word.ends_with("/s") ? 2 : 0)), rate_units);
  if (rate <= 0) {
    throw BadInput(fmt::format("{} must be a rate with its unit, such as 900Mbit or 1.1GB; not {}",
                               what, excerpt(word)));
  }
  return rate;
}

}  // namespace kdapltest
