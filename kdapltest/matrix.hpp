// The rates between every pair of hosts, and which of them are too low. Pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kdapltest/command.hpp"

namespace kdapltest {

class Matrix {
 public:
  /// One direction between two hosts. It has neither field until it has been measured.
  struct Pair {
    std::optional<double> bytes_per_second;
    std::string failure;
  };
  enum class Verdict { unmeasured, ok, slow, failed };

  explicit Matrix(Fabric fabric)
      : fabric_(std::move(fabric)), pairs_(size() * size()), unreachable_(size()) {}

  [[nodiscard]] size_t size() const { return fabric_.hosts.size(); }
  [[nodiscard]] size_t pair_count() const { return size() * (size() - 1); }
  [[nodiscard]] const std::string& host(size_t index) const { return fabric_.hosts[index]; }
  [[nodiscard]] Pair& at(size_t from, size_t to) { return pairs_[from * size() + to]; }
  [[nodiscard]] const Pair& at(size_t from, size_t to) const { return pairs_[from * size() + to]; }

  /// Fails every pair of a host whose server does not answer.
  void set_unreachable(size_t index, const std::string& cause);

  /// Bytes a second under which a pair is slow: the threshold, or half of the upper quartile if
  /// that is more. Not the median, since one bad host among four slows half of the pairs.
  [[nodiscard]] double limit() const;
  [[nodiscard]] static Verdict verdict(const Pair& pair, double limit);
  [[nodiscard]] size_t count(Verdict wanted) const;

  /// The table and the findings, as lines of a report.
  [[nodiscard]] std::vector<std::string> text() const;

 private:
  void add_table(std::vector<std::string>& lines) const;
  void add_findings(std::vector<std::string>& lines) const;

  Fabric fabric_;
  std::vector<Pair> pairs_;
  /// The cause for each host, or empty.
  std::vector<std::string> unreachable_;
};

const char* name_of(Matrix::Verdict verdict);

}  // namespace kdapltest
