#include "dapl/event/dispatcher.hpp"

namespace dapl {

void Dispatcher::enrol(Caller& caller) {
  if (!caller.gate_) caller.gate_ = std::make_shared<std::mutex>();
  if (!thread_) thread_ = Thread("dapl-upcall", Thread::Runs::consumer_code, [this] { run(); });
}

void Dispatcher::schedule(Caller& caller) noexcept {
  if (caller.is_linked()) return;
  ready_.push_back(caller);
  if (waiter_ != nullptr) progress_.wake(*waiter_, Wake::ready);
}

void Dispatcher::resume(Caller& caller) noexcept {
  if (--caller.suspensions_ == 0 && std::exchange(caller.passed_over_, false)) schedule(caller);
}

void Dispatcher::stop() noexcept {
  stopping_ = true;
  if (waiter_ != nullptr) progress_.wake(*waiter_, Wake::aborted);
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
      Waiter waiter(Traffic::data);
      waiter_ = &waiter;
      progress_.wait(waiter, never);
      waiter_ = nullptr;
      continue;
    }
    current_ = &ready_.front();
    ready_.pop_front();
    if (current_->suspensions_ != 0) {
      current_->passed_over_ = true;
    } else {
      progress_.note_activity();
      current_->dispatch(*this);
    }
    current_ = nullptr;
  }
}

}  // namespace dapl
