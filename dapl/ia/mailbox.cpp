#include "dapl/ia/mailbox.hpp"

namespace dapl {

void Mailbox::open() {
  if (bell_) return;
  // With room at hand, connections can still end in good order when memory has run out.
  letters_.reserve(16);
  try {
    watch_.start(bell_.emplace().descriptor(), EPOLLIN);
  } catch (...) {
    bell_.reset();
    throw;
  }
}

bool Mailbox::post(const Letter& letter) noexcept try {
  const std::lock_guard guard(mutex_);
  letters_.push_back(letter);
  if (letters_.size() == 1) bell_->ring();
  home_.hurry();
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void Mailbox::deliver() noexcept {
  if (!bell_) return;
  const std::lock_guard guard(mutex_);
  for (const Letter& letter : letters_) recipient_(letter);
  letters_.clear();
}

}  // namespace dapl
