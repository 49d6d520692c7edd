#include "test/conformance/runner/report.hpp"

#include <algorithm>
#include <cstdio>

namespace conformance {
namespace {

const char* label(Verdict verdict) {
  switch (verdict) {
    case Verdict::passed: return "ok";
    case Verdict::failed: return "FAILED";
    case Verdict::skipped: break;
  }
  return "skipped";
}

void print_indented(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!line.empty()) std::printf("          %.*s\n", static_cast<int>(line.size()), line.data());
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
}

}  // namespace

void Report::Tally::count(Verdict verdict) {
  switch (verdict) {
    case Verdict::passed: ++passed; break;
    case Verdict::failed: ++failed; break;
    case Verdict::skipped: ++skipped; break;
  }
}

Report::Tally& Report::tally_of(std::string_view feature) {
  const auto found =
      std::find_if(features_.begin(), features_.end(),
                   [feature](const Tally& tally) { return tally.feature == feature; });
  return found != features_.end() ? *found : features_.emplace_back(Tally{std::string(feature)});
}

void Report::add(const Result& result) {
  tally_of(std::string_view(result.test).substr(0, result.test.find('.'))).count(result.verdict);
  total_.count(result.verdict);
  if (result.verdict == Verdict::passed && !verbose_) return;
  std::printf("%-8s%s", label(result.verdict), result.test.c_str());
  if (verbose_) std::printf(" (%lld ms)", static_cast<long long>(result.time.count()));
  std::printf("\n");
  print_indented(result.explanation);
}

void Report::print_summary() const {
  std::printf("\n%-24s%8s%8s%9s\n", "Feature", "passed", "failed", "skipped");
  for (const Tally& tally : features_) {
    std::printf("%-24s%8d%8d%9d\n", tally.feature.c_str(), tally.passed, tally.failed,
                tally.skipped);
  }
  std::printf("\n%d passed, %d failed, %d skipped\n", total_.passed, total_.failed, total_.skipped);
}

}  // namespace conformance
