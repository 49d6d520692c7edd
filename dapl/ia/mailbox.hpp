#pragma once

#include <dat2/udat.h>

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "dapl/progress/poller.hpp"

namespace dapl {

class Evd;

/// Connection events and async events go to EVDs of the home worker. Another worker may not wait
/// for the home's lock, so it leaves them here, and whoever polls the home next delivers them.
class Mailbox {
 public:
  struct Letter {
    /// Null for the IA's async EVD. Any other outlives the letter, since each call that could free
    /// it delivers first.
    Evd* evd;
    DAT_EVENT event;
  };

  Mailbox(Poller& home, std::function<void(const Letter&)> recipient)
      : home_(home),
        recipient_(std::move(recipient)),
        watch_(home.reactor(), [this](std::uint32_t) {
          bell_->clear();
          deliver();
        }) {}

  /// Must precede the first post(). Needs the home's lock, and throws Error.
  void open();
  /// If not, the home is the only worker.
  bool is_open() const noexcept { return bell_.has_value(); }
  /// Needs no lock. False if memory has run out.
  bool post(const Letter& letter) noexcept;
  /// Needs the home's lock.
  void deliver() noexcept;

 private:
  Poller& home_;
  std::function<void(const Letter&)> recipient_;
  std::optional<Bell> bell_;
  Watch watch_;
  std::mutex mutex_;
  std::vector<Letter> letters_;
};

}  // namespace dapl
