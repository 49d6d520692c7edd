#pragma once

#include <dat2/udat.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "dapl/event/dispatcher.hpp"
#include "dapl/ia/inventory.hpp"
#include "dapl/ia/job_report.hpp"
#include "dapl/ia/locked.hpp"
#include "dapl/ia/mailbox.hpp"
#include "dapl/ia/port_range.hpp"
#include "dapl/ia/traffic.hpp"
#include "dapl/ia/workers.hpp"
#include "dapl/memory/key_space.hpp"
#include "dapl/provider/plugin.hpp"

namespace dapl {

class Evd;

/// One name that a plug-in serves. It is never freed: stale handles still point to its table.
struct Provider {
  DAT_PROVIDER table;
  DAT_PROVIDER_INFO info;
  std::string instance_data;
  TransportFactory factory;
};

/// An open IA. It changes only while the locks of all its workers are held.
class Adapter final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_IA;

  /// Where async events go: a new EVD of this length, an EVD of another IA, or nowhere.
  struct AsyncEvdChoice {
    DAT_COUNT length = 0;
    DAT_EVD_HANDLE shared = DAT_EVD_OUT_OF_SCOPE;
  };

  /// Returns the handles of the IA and of its async EVD. Throws Error.
  static std::pair<DAT_IA_HANDLE, DAT_EVD_HANDLE> open(const Provider& provider,
                                                       const AsyncEvdChoice& async);
  /// Destroys the IA, and lets go of its locks.
  void close() noexcept;

  const Provider& provider() const noexcept { return provider_; }
  const char* label() const noexcept { return provider_.info.ia_name; }
  DAT_IA_HANDLE consumer_handle() const noexcept;

  Workers& workers() noexcept { return workers_; }
  Mailbox& mailbox() noexcept { return mailbox_; }
  /// The home worker's, which makes everything but the connections of other workers.
  Transport& transport() const noexcept { return workers_.home().transport(); }
  const std::optional<PortRange>& port_range() const noexcept { return port_range_; }
  const Capabilities& capabilities() const noexcept { return capabilities_; }
  DAT_IA_ADDRESS_PTR address() noexcept { return capabilities_.address.get(); }
  std::vector<DAT_NAMED_ATTR>& named_attributes() noexcept { return named_attributes_; }
  Dispatcher& dispatcher() noexcept { return dispatcher_; }
  Inventory& inventory() noexcept { return inventory_; }
  KeySpace& keys() noexcept { return keys_; }
  Tally& tally() noexcept { return tally_; }

  template <class T, class... Arguments>
  T& create(Arguments&&... arguments) {
    inventory_.require_room(T::handle_type, label());
    auto object = std::make_unique<T>(*this, std::forward<Arguments>(arguments)...);
    inventory_.add(*object, T::handle_type);
    return *object.release();
  }
  void destroy(Object& object) noexcept { inventory_.destroy(object); }

  /// The live object of this IA that `handle` names; null for any other value. To use it takes
  /// its worker's lock.
  template <class T>
  T* find(DAT_HANDLE handle) const noexcept {
    const dat::HandleSlot* slot = dat::find_slot(handle);
    if (slot == nullptr) return nullptr;
    const auto* lock = static_cast<const Lock*>(slot->guard.load(std::memory_order_acquire));
    return workers_.own(lock) ? object_in<T>(*slot, *lock) : nullptr;
  }

  /// Made at first need.
  Lmr& reserved_lmr();

  /// Null unless the IA made its own.
  Evd* async_evd() const noexcept { return async_evd_; }
  DAT_EVD_HANDLE async_evd_handle() const noexcept;

  // These two need only the lock of the subject's worker.
  void raise(DAT_EVENT_NUMBER number, const Object& subject, DAT_COUNT reason) noexcept;
  /// Queues an event on an EVD of the home worker.
  void send_home(const Object& subject, const Mailbox::Letter& letter) noexcept;

  /// What the consumer has yet to free before a graceful close; null if nothing.
  const Object* leftover() noexcept;

  bool has_failed() const noexcept { return failed_; }

  // See TransportHost. The lock of any one worker is enough.
  const std::string& name() const noexcept { return name_; }
  void device_failed(std::string_view cause) noexcept;
  void shared_queue_failed(const SharedQueue& queue) noexcept;

 private:
  /// Carries async events to another IA's EVD. Its lock may only be taken with ours released.
  class AsyncRelay final : public Caller {
   public:
    DAT_EVD_HANDLE evd = DAT_EVD_OUT_OF_SCOPE;
    std::vector<DAT_EVENT> pending;

   private:
    void dispatch(Dispatcher& dispatcher) override;
  };

  Adapter(const Provider& provider, PooledLock homes_lock);
  /// Lets go of the locks while other threads leave.
  ~Adapter() override;
  void start(const AsyncEvdChoice& async);
  Mailbox::Letter async_event(DAT_EVENT_NUMBER number, const Object& subject,
                              DAT_COUNT reason) noexcept;
  /// Under the lock of any one worker.
  void send_home(const Mailbox::Letter& letter) noexcept;
  void deliver(const Mailbox::Letter& letter) noexcept;

  KeySpace keys_;
  const Provider& provider_;
  std::string name_;
  std::optional<PortRange> port_range_ = PortRange::from_environment();
  Workers workers_;
  Mailbox mailbox_;
  Dispatcher dispatcher_;
  Inventory inventory_;
  Tally tally_;
  Evd* async_evd_ = nullptr;
  Lmr* reserved_lmr_ = nullptr;
  AsyncRelay relay_;
  std::atomic<bool> failed_ = false;
  /// Its cause, for the workers that learn of it later.
  std::array<char, 128> failure_{};
  Capabilities capabilities_;
  std::vector<DAT_NAMED_ATTR> named_attributes_;
  JobReporter job_reporter_{*this};
};

}  // namespace dapl
