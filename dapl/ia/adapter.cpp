#include "dapl/ia/adapter.hpp"

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/endpoint/srq.hpp"
#include "dapl/event/evd.hpp"
#include "dapl/ia/attributes.hpp"
#include "dapl/memory/lmr.hpp"
#include "dapl/progress/backoff.hpp"
#include "dat/base/native.hpp"

namespace dapl {
namespace {

void post_async(Evd& evd, DAT_EVENT_NUMBER number, DAT_ASYNCH_ERROR_EVENT_DATA data) noexcept {
  evd.post(number, true,
           [&](QueuedEvent& queued) { queued.event.event_data.asynch_error_event_data = data; });
}

}  // namespace

Adapter::Adapter(const Provider& provider, Lock& lock)
    : Object(*this),
      lock_(lock),
      provider_(provider),
      name_(provider.info.ia_name),
      poller_(lock, progress_thread_),
      waiters_(poller_),
      dispatcher_(poller_, waiters_),
      inventory_(provider.table, lock),
      postponed_timer_(poller_.reactor(), [this] {
        while (!postponed_.empty()) settle_later(postponed_.front());
      }) {}

// Apart from the constructor, so that the destructor undoes whatever part of this was done.
void Adapter::start(const AsyncEvdChoice& async) {
  inventory_.add(*this, handle_type);
  transport_ = provider_.factory(*this, Instance(provider_.instance_data));
  capabilities_ = transport_->capabilities();
  named_attributes_ = name_attributes(capabilities_);

  const auto set_ceiling = [this](DAT_HANDLE_TYPE type, int ceiling) {
    inventory_[type].ceiling = static_cast<std::uint64_t>(ceiling);
  };
  set_ceiling(DAT_HANDLE_TYPE_PZ, capabilities_.max_zones);
  set_ceiling(DAT_HANDLE_TYPE_EP, capabilities_.max_connections);
  set_ceiling(DAT_HANDLE_TYPE_LMR, capabilities_.max_regions);
  set_ceiling(DAT_HANDLE_TYPE_RMR, capabilities_.max_windows);
  set_ceiling(DAT_HANDLE_TYPE_SRQ, capabilities_.max_shared_queues);

  if (async.length > 0) async_evd_ = &create<Evd>(async.length, DAT_EVD_ASYNC_FLAG, nullptr);
  poller_.start(*transport_, capabilities_.polls_per_turn);
  relay_.evd = async.shared;
  if (relay_.evd != DAT_EVD_OUT_OF_SCOPE) dispatcher_.enrol(relay_);
}

Adapter::~Adapter() {
  inventory_.retract_handles();
  dispatcher_.stop();
  progress_thread_.stop();
  // Before the join, since an agent may itself be in a wait.
  waiters_.stop();
  dispatcher_.join();
  // Every handle is stale and both threads are gone, so the list holds still while an agent runs.
  for (Object& cno : inventory_[DAT_HANDLE_TYPE_CNO].objects) {
    static_cast<Cno&>(cno).dismiss_agent();
  }
  async_evd_ = nullptr;
  relay_.evd = DAT_EVD_OUT_OF_SCOPE;
  for (Object& endpoint : inventory_[DAT_HANDLE_TYPE_EP].objects) {
    for (Backoff backoff; !static_cast<Endpoint&>(endpoint).connector().quiesce();) {
      const Unlocked unlocked(lock_);
      backoff.pause();
    }
  }
  inventory_.destroy_all();
  lock_.settle_now();
  linger(Clock::now() + linger_time);
  transport_.reset();
  unlink();
}

DAT_IA_HANDLE Adapter::consumer_handle() const noexcept {
  return dat::consumer_ia_handle(handle());
}

Lmr& Adapter::reserved_lmr() {
  if (reserved_lmr_ == nullptr) reserved_lmr_ = &create<Lmr>(Lmr::Reserved{});
  return *reserved_lmr_;
}

DAT_EVD_HANDLE Adapter::async_evd_handle() const noexcept {
  return async_evd_ != nullptr ? async_evd_->handle() : relay_.evd;
}

void Adapter::raise(DAT_EVENT_NUMBER number, DAT_HANDLE subject, DAT_COUNT reason) noexcept {
  ++tally_.async_events;
  if (async_evd_ != nullptr) return post_async(*async_evd_, number, {subject, reason});
  if (relay_.evd == DAT_EVD_OUT_OF_SCOPE) return;
  try {
    relay_.pending.push_back({number, {subject, reason}});
    dispatcher_.schedule(relay_);
  } catch (const std::bad_alloc&) {
    dat::log(dat::Topic::error, "%s: an async event is lost: out of memory", label());
  }
}

void Adapter::AsyncRelay::dispatch(Dispatcher& dispatcher) {
  dispatcher.call([target = evd, events = std::exchange(pending, {})] {
    const Locked<Evd> shared(target);
    if (!shared) return;
    for (const auto& [number, data] : events) post_async(*shared, number, data);
  });
}

void Adapter::settle_again_soon(Unsettled& item) noexcept {
  item.unlink();
  postponed_.push_back(item);
  if (!postponed_timer_.running()) postponed_timer_.start(std::chrono::milliseconds(1));
}

const Object* Adapter::leftover() noexcept {
  const auto is_ours = [this](const Object& object) {
    switch (object.type()) {
      case DAT_HANDLE_TYPE_IA:
      case DAT_HANDLE_TYPE_CR: return true;
      case DAT_HANDLE_TYPE_EVD: return &object == async_evd_;
      case DAT_HANDLE_TYPE_LMR: return &object == reserved_lmr_;
      case DAT_HANDLE_TYPE_EP:
        return static_cast<const Endpoint&>(object).state() ==
               DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
      default: return false;
    }
  };
  for (int type = 0; type < DAT_HANDLE_TYPE_EXTENSION_BASE; ++type) {
    for (const Object& object : inventory_[static_cast<DAT_HANDLE_TYPE>(type)].objects) {
      if (!is_ours(object)) return &object;
    }
  }
  return nullptr;
}

void Adapter::device_failed(std::string_view cause) noexcept {
  if (std::exchange(failed_, true)) return;
  dat::log(dat::Topic::error, "%s: %.*s; close the IA", label(), static_cast<int>(cause.size()),
           cause.data());
  raise(DAT_ASYNC_ERROR_IA_CATASTROPHIC, consumer_handle(), DAT_IA_CATASTROPHIC_ERROR);
  for (Object& endpoint : inventory_[DAT_HANDLE_TYPE_EP].objects) {
    static_cast<Endpoint&>(endpoint).ended(Outcome::broken, cause);
  }
}

void Adapter::shared_queue_failed(const SharedQueue& queue) noexcept {
  for (Object& object : inventory_[DAT_HANDLE_TYPE_SRQ].objects) {
    auto& srq = static_cast<Srq&>(object);
    if (srq.device_queue() == &queue) srq.fail();
  }
}

}  // namespace dapl
