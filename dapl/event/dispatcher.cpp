#include "dapl/event/dispatcher.hpp"

namespace dapl {

void Dispatcher::enrol(Caller& caller) {
  if (!caller.gate_) caller.gate_ = std::make_shared<std::mutex>();
  if (!thread_) thread_ = Thread("dapl-upcall", Thread::Runs::consumer_code, [this] { run(); });
}

void Dispatcher::schedule(Caller& caller) noexcept {
  if (caller.is_linked()) return;
  ready_.push_back(caller);
  if (waiter_ != nullptr) waiter_->wake(Wake::ready);
}

void Dispatcher::resume(Caller& caller) noexcept {
  if (--caller.suspensions_ == 0 && std::exchange(caller.passed_over_, false)) schedule(caller);
}

void Dispatcher::stop() noexcept {
  stopping_ = true;
  if (waiter_ != nullptr) waiter_->wake(Wake::aborted);
}

void Dispatcher::join() noexcept {
  if (!thread_) return;
  // is_this_thread() is asked under the lock, so the member must not change outside it.
  Thread thread = std::move(thread_);
  const Unlocked unlocked(lock_);
  thread.join();
}

void Dispatcher::run() {
  const std::lock_guard locked(lock_);
  while (!stopping_) {
    if (ready_.empty()) {
      Waiter waiter(Traffic::data, SignalRule::OnRestart::end, spin_history_);
      waiter_ = &waiter;
      waiters_.wait(waiter, never);
      spin_history_ = waiter.history();
      waiter_ = nullptr;
      continue;
    }
    current_ = &ready_.front();
    ready_.pop_front();
    if (current_->suspensions_ != 0) {
      current_->passed_over_ = true;
    } else {
      poller_.note_call();
      current_->dispatch(*this);
    }
    current_ = nullptr;
  }
}

}  // namespace dapl
