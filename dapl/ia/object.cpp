#include "dapl/ia/object.hpp"

#include "dapl/ia/adapter.hpp"

namespace dapl {

Worker& Object::home() const noexcept { return adapter_.workers().home(); }

void Object::move_to(Worker& worker) noexcept {
  Worker& former = this->worker();
  worker_ = &worker;
  if (&former == &worker) return;
  slot_->guard.store(static_cast<Lock*>(&worker.lock()), std::memory_order_release);
  moved_from(former);
}

}  // namespace dapl
