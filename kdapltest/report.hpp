// The client's report, as text or as JSON.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "kdapltest/matrix.hpp"
#include "kdapltest/results.hpp"

namespace kdapltest {

/// Text is printed as results come. JSON is one object, printed at the end whatever the outcome.
class Report {
 public:
  explicit Report(const Command& command);
  ~Report();

  void add(const TransactionResult& result);
  void add(const PerformanceResult& result);
  /// Prints the last interval of a test that is still running.
  void add_interval(const StreamResult& so_far);
  void add(const StreamResult& result);
  void add(const Matrix& matrix);
  void add(const BenchmarkResult& result);
  void add(const LimitResult& result);
  void add(const Quit& quit);

  void succeed();
  void fail(const std::exception& failure);

 private:
  void record(nlohmann::ordered_json result);
  /// Prints a line of a table, after the headings if it is the first.
  void row(const std::vector<std::pair<std::string_view, std::string>>& cells);
  void stream_row(const StreamResult& result, const StreamRates& rates, std::string label);

  const Command& command_;
  std::unique_ptr<nlohmann::ordered_json> document_;
  bool headed_ = false;
};

}  // namespace kdapltest
