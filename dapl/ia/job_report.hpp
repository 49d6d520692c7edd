#pragma once

#include <string>

#include "dapl/provider/descriptor.hpp"

namespace dapl {

class Adapter;

/// Answers "datinfo --jobs", on the progress thread. dat/base/job_protocol.hpp says how.
class JobReporter {
 public:
  explicit JobReporter(Adapter& adapter) noexcept : adapter_(adapter) {}

  /// Throws Error. Where a sandbox forbids Unix sockets, the IA works unseen.
  void start();

 private:
  void answer() noexcept;
  /// Empty if some thread keeps a worker's lock for too long.
  std::string take_report();

  Adapter& adapter_;
  Descriptor listener_;
};

}  // namespace dapl
