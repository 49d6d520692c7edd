#pragma once

#include <dat2/udat.h>

#include <optional>

#include "dapl/event/dispatcher.hpp"
#include "dapl/ia/object.hpp"
#include "dapl/os/bell.hpp"

namespace dapl {

/// A consumer notification object: one place to wait for several EVDs.
class Cno final : public Object, public Caller {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_CNO;

  struct WithDescriptor {};

  Cno(Adapter& adapter, DAT_OS_WAIT_PROXY_AGENT agent);
  Cno(Adapter& adapter, WithDescriptor /*unused*/);

  DAT_CNO_PARAM parameters() const noexcept;
  bool has_descriptor() const noexcept { return bell_.has_value(); }
  bool has_waiters() const noexcept { return waiting_ != 0; }

  /// The agent is called for the next trigger only.
  void set_agent(DAT_OS_WAIT_PROXY_AGENT agent);
  /// The IA is closing: calls an agent that is still armed with a null EVD, and the lock released.
  void dismiss_agent() noexcept;

  /// With no waiter it is remembered until it is consumed; further triggers merge into it.
  void trigger(DAT_EVD_HANDLE evd) noexcept {
    last_evd_ = evd;
    if (!triggered_ || agent_.proxy_agent_func != nullptr) announce_trigger();
  }
  /// Clears the trigger. Returns the EVD of the last one, or null if there has been none.
  DAT_EVD_HANDLE consume() noexcept;

  DAT_RETURN wait(DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd);
  /// Ends every wait with a null EVD.
  void release_waiters() noexcept;

 private:
  /// A wait. The CNO cannot be freed during one.
  struct Blocked : Link<Blocked> {
    explicit Blocked(Cno& awaited) noexcept
        : cno(awaited), waiter(Traffic::data, SignalRule::OnRestart::end, cno.spin_history_) {
      ++cno.waiting_;
    }
    Blocked(const Blocked&) = delete;
    Blocked& operator=(const Blocked&) = delete;
    ~Blocked() {
      --cno.waiting_;
      cno.spin_history_ = waiter.history();
    }

    Cno& cno;
    Waiter waiter;
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  };

  void announce_trigger() noexcept;
  void dispatch(Dispatcher& dispatcher) override;

  List<Blocked> blocked_;
  int waiting_ = 0;
  SpinHistory spin_history_;
  bool triggered_ = false;
  DAT_EVD_HANDLE last_evd_ = DAT_HANDLE_NULL;
  DAT_OS_WAIT_PROXY_AGENT agent_{};
  std::optional<Bell> bell_;
};

}  // namespace dapl
