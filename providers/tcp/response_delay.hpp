// When to hold back the response to a confirmation, as TCP holds back an acknowledgement.
#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace dapl::tcp {

/// In a ping-pong of RDMA writes, the consumer's own write can carry the response, which halves the
/// packets and system calls. Anywhere else a delay only slows the peer down. So responses are held
/// only while the consumer has been posting a request straight after each confirmation.
class ResponseDelay {
 public:
  static constexpr std::chrono::milliseconds limit{1};

  /// Input has been consumed. Returns whether the response that it asks for should be held.
  bool on_input(bool owes_only_confirmation) noexcept {
    if (std::exchange(expects_request_, owes_only_confirmation)) score_ = std::min(score_, 0);
    return owes_only_confirmation && score_ == threshold;
  }

  void on_request() noexcept {
    if (std::exchange(expects_request_, false)) score_ = std::min(score_ + 1, threshold);
  }

  /// A response was held for the whole limit, and no request came.
  void on_timeout() noexcept { score_ = -timeout_penalty; }

 private:
  static constexpr int threshold = 2;
  /// Keeps the cost of wrong guesses to a few microseconds for each write, on average.
  static constexpr int timeout_penalty = 256;

  /// Rises with each confirmation that a request followed before any further input.
  int score_ = 0;
  bool expects_request_ = false;
};

}  // namespace dapl::tcp
