#include "kdapltest/fabric.hpp"

#include <atomic>

#include "kdapltest/client.hpp"
#include "kdapltest/console.hpp"

namespace kdapltest {
namespace {

/// `target` is empty to ask only whether the server is there.
Matrix::Pair measure_pair(Command command, const std::string& source, const std::string& target,
                          const std::stop_token& stop) {
  command.server = source;
  PairTest test{target};
  if (command.stream.duration.count() != 0) test.duration = command.stream.duration;
  try {
    return {static_cast<double>(Client(command, stop).measure(test))};
  } catch (const Failure& failure) {
    return {.failure = failure.what()};
  } catch (const BadInput& bad_reply) {
    return {.failure = bad_reply.what()};
  }
}

}  // namespace

Matrix measure_fabric(const Command& command, const std::stop_token& stop) {
  // If this host's own adapter does not open, that is the one failure to report.
  const Adapter adapter(command.adapter);
  Matrix matrix(command.fabric);
  std::atomic<uint64_t> done = 0;
  const ProgressLine progress(matrix.pair_count(), "pairs", [&done] { return done.load(); });
  try {
    // A host that is down then costs one time-out, and not one for each of its pairs.
    for (size_t index = 0; index < matrix.size(); ++index) {
      const Matrix::Pair answer = measure_pair(command, matrix.host(index), "", stop);
      if (!answer.failure.empty()) matrix.set_unreachable(index, answer.failure);
    }
    for (size_t from = 0; from < matrix.size(); ++from) {
      for (size_t to = 0; to < matrix.size(); ++to) {
        if (from == to) continue;
        Matrix::Pair& pair = matrix.at(from, to);
        if (pair.failure.empty())
          pair = measure_pair(command, matrix.host(from), matrix.host(to), stop);
        ++done;
      }
    }
  } catch (const Stopped&) {
    // The caller sees the request to stop, after it has reported these results.
  }
  return matrix;
}

}  // namespace kdapltest
