// The stream test: one operation, repeated as fast as it goes.
//
// The target sends its key. The initiator then posts batches of operations, each followed by a
// BatchEnd message, and the target acknowledges each of those with an empty one. A BatchEnd arrives
// after its batch's data, so both sides count only what has arrived. The acknowledgements are also
// the flow control: the target has posted the receives for a window of batches.
#pragma once

#include <mutex>

#include "kdapltest/results.hpp"
#include "kdapltest/worker.hpp"

namespace kdapltest {

/// One connection of a stream test, on either side.
class StreamWorker final : public Worker {
 public:
  struct Progress {
    /// Absent until the stream has started.
    std::optional<Clock::time_point> start;
    uint64_t operations = 0;
    /// When the last of those was known to have arrived.
    Clock::time_point time;
  };

  StreamWorker(const std::string& adapter, Side side, const Stream& test, size_t connection);

  void run(std::endian peer_order, const WaitLimits& wait_limits) override;

  /// Any thread may ask.
  [[nodiscard]] Progress arrived() const;
  [[nodiscard]] Side source() const { return operation_.source(); }

 private:
  /// A slot of the window.
  struct Batch {
    Buffer& message;
    wire::BatchEnd end;
    // How many requests have completed once the operations have, and once the BatchEnd has.
    uint64_t requests_through_operations = 0;
    uint64_t requests_through_end = 0;
  };

  [[nodiscard]] Batch& slot(uint64_t batch) { return window_[batch % window_.size()]; }
  /// Zero for a batch past the end of the test.
  [[nodiscard]] uint64_t operations_in(uint64_t batch) const;
  void record(uint64_t operations);

  bool advance_initiator();
  void post_batch();
  void post_batch_ends();

  bool advance_target();
  void post_receives(uint64_t batch);

  const Stream test_;
  const Operation operation_;
  Buffer& key_;
  Buffer& data_;
  Buffer& acknowledgement_;
  std::vector<Batch> window_;
  wire::Key remote_key_;

  // Counts of batches. The initiator uses all three, and the target the last.
  uint64_t posted_ = 0;
  uint64_t ended_ = 0;
  uint64_t acknowledged_ = 0;
  bool posted_last_ = false;
  uint64_t messages_taken_ = 0;
  Clock::time_point deadline_;

  mutable std::mutex mutex_;
  Progress progress_;
};

/// Turns the progress of a test's workers into rates.
class StreamMeter {
 public:
  StreamMeter(const Stream& test, const std::deque<StreamWorker>& workers)
      : workers_(workers), previous_(workers.size()), result_{test} {}

  /// Adds the interval since the last call to the result. False if the test has not yet started.
  bool sample();
  [[nodiscard]] const StreamResult& result() const { return result_; }
  /// The result, with its totals.
  StreamResult finish();

 private:
  const std::deque<StreamWorker>& workers_;
  std::vector<StreamWorker::Progress> previous_;
  StreamResult result_;
};

}  // namespace kdapltest
