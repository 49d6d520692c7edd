// Everything that kdapltest says of its tests, as text or as JSON.
#pragma once

#include "kdapltest/results.hpp"
#include "kdapltest/text.hpp"

namespace kdapltest {

/// Text is printed as results come. JSON is one object, printed at the end whatever the outcome.
class Report {
 public:
  explicit Report(const Command& command);

  void add(const TransactionResult& result);
  void add(const PerformanceResult& result);
  void add(const BenchmarkResult& result);
  void add(const LimitResult& result);
  void add(const Quit& quit);

  void succeed();
  void fail(const std::exception& failure);

 private:
  /// Prints a line of a table, after the headings if it is the first.
  void row(std::initializer_list<std::pair<std::string_view, std::string>> cells);

  const Command& command_;
  Json document_;
  bool headed_ = false;
};

struct Visitor {
  uint64_t number;
  std::string address;
};

/// A line for each thing that happens to a server; with --json, an object on each line.
class ServerLog {
 public:
  explicit ServerLog(const Command& command) : command_(command) {}

  void ready(uint64_t qualifier) const;
  void arrived(const Visitor& visitor) const;
  void finished(const Visitor& visitor, const Plan& plan) const;
  void failed(const Visitor& visitor, const std::exception& failure) const;
  void exiting() const;

 private:
  const Command& command_;
};

}  // namespace kdapltest
