#include "dapl/event/cno.hpp"

#include "dapl/ia/adapter.hpp"

namespace dapl {

Cno::Cno(Adapter& adapter, DAT_OS_WAIT_PROXY_AGENT agent) : Object(adapter) { set_agent(agent); }

Cno::Cno(Adapter& adapter, WithDescriptor /*unused*/) : Object(adapter), bell_(std::in_place) {}

DAT_CNO_PARAM Cno::parameters() const noexcept {
  DAT_CNO_PARAM result{.ia_handle = adapter().consumer_handle(), .proxy_type = DAT_PROXY_TYPE_NONE};
  if (bell_) {
    result.proxy_type = DAT_PROXY_TYPE_FD;
    result.proxy.fd = bell_->descriptor();
  } else if (agent_.proxy_agent_func != nullptr && !is_scheduled()) {
    result.proxy_type = DAT_PROXY_TYPE_AGENT;
    result.proxy.agent = agent_;
  }
  return result;
}

void Cno::set_agent(DAT_OS_WAIT_PROXY_AGENT agent) {
  if (agent.proxy_agent_func != nullptr) adapter().dispatcher().enrol(*this);
  agent_ = agent;
}

void Cno::dismiss_agent() noexcept {
  const DAT_OS_WAIT_PROXY_AGENT agent = std::exchange(agent_, {});
  if (agent.proxy_agent_func == nullptr) return;
  const Unlocked unlocked(worker().lock());
  agent.proxy_agent_func(agent.instance_data, DAT_HANDLE_NULL);
}

[[gnu::noinline]] void Cno::announce_trigger() noexcept {
  if (agent_.proxy_agent_func != nullptr) adapter().dispatcher().schedule(*this);
  if (!blocked_.empty()) {
    Blocked& first = blocked_.front();
    blocked_.pop_front();
    first.evd = last_evd_;
    first.waiter.wake(Wake::ready);
  } else if (!std::exchange(triggered_, true) && bell_) {
    bell_->ring();
  }
}

DAT_EVD_HANDLE Cno::consume() noexcept {
  if (std::exchange(triggered_, false) && bell_) bell_->clear();
  return last_evd_;
}

DAT_RETURN Cno::wait(DAT_TIMEOUT timeout, DAT_EVD_HANDLE& evd) {
  if (!triggered_ && timeout == 0) worker().poller().poll(Traffic::control);
  if (triggered_) {
    evd = consume();
    return DAT_SUCCESS;
  }
  evd = DAT_HANDLE_NULL;
  if (timeout == 0) return DAT_QUEUE_EMPTY;

  Blocked blocked(*this);
  blocked_.push_back(blocked);
  const Wake wake = worker().waiters().wait(blocked.waiter, deadline_after(timeout));
  if (wake == Wake::aborted) return DAT_SUCCESS;
  evd = blocked.evd;
  if (evd != DAT_HANDLE_NULL) return DAT_SUCCESS;
  return wake == Wake::interrupted ? interrupted() : DAT_RETURN{DAT_QUEUE_EMPTY};
}

void Cno::release_waiters() noexcept {
  blocked_.clear_and_dispose([](Blocked* blocked) { blocked->waiter.wake(Wake::aborted); });
}

void Cno::dispatch(Dispatcher& dispatcher) {
  const DAT_OS_WAIT_PROXY_AGENT agent = std::exchange(agent_, {});
  if (agent.proxy_agent_func == nullptr) return;
  dispatcher.call([&agent, evd = last_evd_] { agent.proxy_agent_func(agent.instance_data, evd); });
}

}  // namespace dapl
