// The results of a run, printed as they come and then by feature.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace conformance {

enum class Verdict { passed, failed, skipped };

struct Result {
  std::string test;  // Feature.Name
  Verdict verdict = Verdict::passed;
  std::string explanation;
  std::chrono::milliseconds time{};
};

class Report {
 public:
  explicit Report(bool verbose) : verbose_(verbose) {}

  void add(const Result& result);
  void print_summary() const;

  [[nodiscard]] bool empty() const { return features_.empty(); }
  [[nodiscard]] bool has_failures() const { return total_.failed > 0; }

 private:
  struct Tally {
    std::string feature;
    int passed = 0;
    int failed = 0;
    int skipped = 0;

    void count(Verdict verdict);
  };

  Tally& tally_of(std::string_view feature);

  bool verbose_;
  std::vector<Tally> features_;
  Tally total_;
};

}  // namespace conformance
