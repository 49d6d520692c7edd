#include "kdapltest/matrix.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace kdapltest {
namespace {

constexpr double megabyte = 1e6;

std::string cell_text(const Matrix::Pair& pair, double limit) {
  const Matrix::Verdict verdict = Matrix::verdict(pair, limit);
  if (verdict == Matrix::Verdict::unmeasured) return "- ";
  if (verdict == Matrix::Verdict::failed) return "failed ";
  return fmt::format("{:.1f}{}", pair.bytes_per_second.value_or(0) / megabyte,
                     verdict == Matrix::Verdict::slow ? '*' : ' ');
}

}  // namespace

const char* name_of(Matrix::Verdict verdict) {
  constexpr std::array names{"unmeasured", "ok", "slow", "failed"};
  return names.at(static_cast<size_t>(verdict));
}

void Matrix::set_unreachable(size_t index, const std::string& cause) {
  unreachable_[index] = cause;
  for (size_t other = 0; other < size(); ++other) {
    if (other != index) at(index, other).failure = at(other, index).failure = cause;
  }
}

double Matrix::limit() const {
  std::vector<double> rates;
  for (const Pair& pair : pairs_) {
    if (pair.bytes_per_second) rates.push_back(*pair.bytes_per_second);
  }
  std::ranges::sort(rates);
  return std::max(fabric_.threshold, rates.empty() ? 0 : rates[rates.size() * 3 / 4] / 2);
}

Matrix::Verdict Matrix::verdict(const Pair& pair, double limit) {
  if (!pair.failure.empty()) return Verdict::failed;
  if (!pair.bytes_per_second) return Verdict::unmeasured;
  return *pair.bytes_per_second < limit ? Verdict::slow : Verdict::ok;
}

size_t Matrix::count(Verdict wanted) const {
  return std::ranges::count(pairs_, wanted,
                            [least = limit()](const Pair& pair) { return verdict(pair, least); });
}

std::vector<std::string> Matrix::text() const {
  std::vector<std::string> lines{
      "MB/s of RDMA writes, from the host of each row to that of each column"};
  add_table(lines);
  lines.emplace_back();
  add_findings(lines);
  return lines;
}

void Matrix::add_table(std::vector<std::string>& lines) const {
  constexpr size_t line_width = 80;
  constexpr size_t number_width = 4;
  constexpr size_t cell_width = 9;
  constexpr size_t longest_name = 30;
  const size_t name_width =
      std::min(std::ranges::max(fabric_.hosts, {}, &std::string::size).size(), longest_name);
  const size_t columns = (line_width - number_width - name_width) / cell_width;
  const double least = limit();
  const auto add = [&lines](std::string line) {
    line.erase(line.find_last_not_of(' ') + 1);
    lines.push_back(std::move(line));
  };

  for (size_t first = 0; first < size(); first += columns) {
    const size_t end = std::min(first + columns, size());
    std::string heading(number_width + name_width, ' ');
    for (size_t to = first; to < end; ++to)
      heading += fmt::format("{:>{}} ", to + 1, cell_width - 1);
    add("");
    add(heading);
    for (size_t from = 0; from < size(); ++from) {
      std::string row = fmt::format("{0:>3} {1:<{2}.{2}}", from + 1, host(from), name_width);
      for (size_t to = first; to < end; ++to) {
        row += fmt::format("{:>{}}", cell_text(at(from, to), least), cell_width);
      }
      add(row);
    }
  }
}

void Matrix::add_findings(std::vector<std::string>& lines) const {
  const double least = limit();
  if (count(Verdict::slow) != 0) {
    lines.push_back(fmt::format(
        "* under {:.1f} MB/s, {}", least / megabyte,
        least == fabric_.threshold ? "the threshold" : "half of what the faster pairs reach"));
  }
  const bool any_ok = count(Verdict::ok) != 0;
  for (size_t index = 0; index < size(); ++index) {
    if (!unreachable_[index].empty()) {
      lines.push_back(fmt::format("{}: {}", host(index), unreachable_[index]));
      continue;
    }
    size_t peers = 0;
    size_t slow_from = 0;
    size_t slow_to = 0;
    for (size_t other = 0; other < size(); ++other) {
      if (other == index || !unreachable_[other].empty()) continue;
      ++peers;
      slow_from += verdict(at(index, other), least) == Verdict::slow ? 1 : 0;
      slow_to += verdict(at(other, index), least) == Verdict::slow ? 1 : 0;
      if (const std::string& failure = at(index, other).failure; !failure.empty()) {
        lines.push_back(fmt::format("{} to {}: {}", host(index), host(other), failure));
      }
    }
    // With one peer, or with every pair slow, nothing points to this host rather than another.
    if (peers < 2 || !any_ok || (slow_from < peers && slow_to < peers)) continue;
    const char* direction = slow_to < peers ? "from" : slow_from < peers ? "to" : "to and from";
    lines.push_back(
        fmt::format("{}: every pair {} it is slow; check its link", host(index), direction));
  }
  if (count(Verdict::ok) == pair_count())
    lines.push_back(fmt::format("All {} pairs passed.", pair_count()));
}

}  // namespace kdapltest
