#include "dapl/ia/adapter.hpp"

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/endpoint/srq.hpp"
#include "dapl/event/evd.hpp"
#include "dapl/ia/attributes.hpp"
#include "dapl/memory/lmr.hpp"
#include "dapl/progress/backoff.hpp"
#include "dat/base/native.hpp"

namespace dapl {

Adapter::Adapter(const Provider& provider, PooledLock homes_lock)
    : Object(*this),
      provider_(provider),
      name_(provider.info.ia_name),
      workers_(*this, std::move(homes_lock)),
      mailbox_(workers_.home().poller(), [this](const auto& letter) { deliver(letter); }),
      dispatcher_(workers_.home().poller(), workers_.home().waiters()),
      inventory_(provider.table) {}

std::pair<DAT_IA_HANDLE, DAT_EVD_HANDLE> Adapter::open(const Provider& provider,
                                                       const AsyncEvdChoice& async) {
  PooledLock lock = take_pooled_lock();
  const std::lock_guard<Lock> held(*lock, std::adopt_lock);
  auto* const adapter = new Adapter(provider, std::move(lock));
  try {
    adapter->start(async);
  } catch (...) {
    delete adapter;
    throw;
  }
  return {adapter->handle(), adapter->async_evd_handle()};
}

void Adapter::close() noexcept {
  const std::lock_guard<Lock> held(workers_.home().lock(), std::adopt_lock);
  delete this;
}

// Apart from the constructor, so that the destructor undoes whatever part of this was done.
void Adapter::start(const AsyncEvdChoice& async) {
  inventory_.add(*this, handle_type);
  std::unique_ptr<Transport> transport =
      provider_.factory(workers_.home(), Instance(provider_.instance_data));
  capabilities_ = transport->capabilities();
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
  workers_.home().start(std::move(transport), capabilities_.polls_per_turn);
  relay_.evd = async.shared;
  if (relay_.evd != DAT_EVD_OUT_OF_SCOPE) dispatcher_.enrol(relay_);
  job_reporter_.start();
}

Adapter::~Adapter() {
  inventory_.retract_handles();
  dispatcher_.stop();
  // Before the join, since an agent may itself be in a wait.
  workers_.stop();
  dispatcher_.join();
  // Every handle is stale and both threads are gone, so the list holds still while an agent runs.
  for (Object& cno : inventory_[DAT_HANDLE_TYPE_CNO].objects) {
    static_cast<Cno&>(cno).dismiss_agent();
  }
  workers_.await_others();
  async_evd_ = nullptr;
  relay_.evd = DAT_EVD_OUT_OF_SCOPE;
  for (Object& endpoint : inventory_[DAT_HANDLE_TYPE_EP].objects) {
    for (Backoff backoff; !static_cast<Endpoint&>(endpoint).connector().quiesce();) backoff.pause();
  }
  inventory_.destroy_all();
  workers_.linger();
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

Mailbox::Letter Adapter::async_event(DAT_EVENT_NUMBER number, const Object& subject,
                                     DAT_COUNT reason) noexcept {
  ++tally_.async_events;
  DAT_EVENT event{.event_number = number};
  event.event_data.asynch_error_event_data = {
      &subject == this ? consumer_handle() : subject.handle(), reason};
  return {nullptr, event};
}

void Adapter::raise(DAT_EVENT_NUMBER number, const Object& subject, DAT_COUNT reason) noexcept {
  send_home(subject, async_event(number, subject, reason));
}

void Adapter::send_home(const Object& subject, const Mailbox::Letter& letter) noexcept {
  if (&subject.worker() == &workers_.home()) return deliver(letter);
  send_home(letter);
}

void Adapter::send_home(const Mailbox::Letter& letter) noexcept {
  if (!mailbox_.is_open()) return deliver(letter);
  if (!mailbox_.post(letter))
    dat::log(dat::Topic::error, "%s: an event is lost: out of memory", label());
}

void Adapter::deliver(const Mailbox::Letter& letter) noexcept {
  if (Evd* evd = letter.evd != nullptr ? letter.evd : async_evd_) return evd->post(letter.event);
  if (relay_.evd == DAT_EVD_OUT_OF_SCOPE) return;
  try {
    relay_.pending.push_back(letter.event);
    dispatcher_.schedule(relay_);
  } catch (const std::bad_alloc&) {
    dat::log(dat::Topic::error, "%s: an async event is lost: out of memory", label());
  }
}

void Adapter::AsyncRelay::dispatch(Dispatcher& dispatcher) {
  dispatcher.call([target = evd, events = std::exchange(pending, {})] {
    const WorkerLocked<Evd> shared(target);
    if (!shared) return;
    for (const DAT_EVENT& event : events) shared->post(event);
  });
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
  if (failed_.exchange(true)) return;
  cause.copy(failure_.data(), failure_.size() - 1);
  dat::log(dat::Topic::error, "%s: %s; close the IA", label(), failure_.data());
  send_home(async_event(DAT_ASYNC_ERROR_IA_CATASTROPHIC, *this, DAT_IA_CATASTROPHIC_ERROR));
  workers_.break_connections_soon(failure_.data());
}

void Adapter::shared_queue_failed(const SharedQueue& queue) noexcept {
  for (Object& object : inventory_[DAT_HANDLE_TYPE_SRQ].objects) {
    auto& srq = static_cast<Srq&>(object);
    if (srq.device_queue() != &queue || !srq.note_failure()) continue;
    dat::log(dat::Topic::error, "%s: SRQ %p has failed in the device", label(), srq.handle());
    send_home(async_event(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, srq, DAT_SRQ_OTHER_ERROR));
  }
}

}  // namespace dapl
