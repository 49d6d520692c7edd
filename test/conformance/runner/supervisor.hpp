// Runs the tests so that a provider's crash or hang costs one test, not the run.
#pragma once

#include <string>

#include "test/conformance/runner/report.hpp"

namespace conformance {

/// Which tests to run, as GoogleTest's patterns with colons between them.
struct Selection {
  std::string only = "*";
  std::string except;

  void leave_out(const std::string& pattern) { except += pattern + ":"; }
};

/// Runs the tests in a worker process. One that dies or hangs fails the test that it was in, and
/// a new worker takes up the rest. The calling process never opens an adapter.
void supervise(Selection selection, Report& report);

/// Runs the tests in this process. True if none failed.
bool run_here(const Selection& selection);

}  // namespace conformance
