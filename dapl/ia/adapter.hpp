#pragma once

#include <dat2/udat.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "dapl/event/dispatcher.hpp"
#include "dapl/ia/inventory.hpp"
#include "dapl/ia/traffic.hpp"
#include "dapl/memory/key_space.hpp"
#include "dapl/progress/progress_thread.hpp"
#include "dapl/progress/waiters.hpp"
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

/// An open IA. Its lock guards it and all its objects.
class Adapter final : public Object, public TransportHost {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_IA;

  /// Where async events go: a new EVD of this length, an EVD of another IA, or nowhere.
  struct AsyncEvdChoice {
    DAT_COUNT length = 0;
    DAT_EVD_HANDLE shared = DAT_EVD_OUT_OF_SCOPE;
  };

  /// `lock` must be held for both. The destructor lets go of it while other threads leave.
  Adapter(const Provider& provider, Lock& lock);
  ~Adapter() override;
  void start(const AsyncEvdChoice& async);

  const Provider& provider() const noexcept { return provider_; }
  const char* label() const noexcept { return provider_.info.ia_name; }
  DAT_IA_HANDLE consumer_handle() const noexcept;

  Lock& lock() const noexcept { return lock_; }
  Transport& transport() const noexcept { return *transport_; }
  const Capabilities& capabilities() const noexcept { return capabilities_; }
  DAT_IA_ADDRESS_PTR address() noexcept { return capabilities_.address.get(); }
  std::vector<DAT_NAMED_ATTR>& named_attributes() noexcept { return named_attributes_; }
  Poller& poller() noexcept { return poller_; }
  Waiters& waiters() noexcept { return waiters_; }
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

  /// The live object of this IA that `handle` names; null for any other value.
  template <class T>
  T* find(DAT_HANDLE handle) const noexcept {
    const dat::HandleSlot* slot = dat::find_slot(handle);
    return slot != nullptr ? object_in<T>(*slot, lock_) : nullptr;
  }

  /// Made at first need.
  Lmr& reserved_lmr();

  /// Null unless the IA made its own.
  Evd* async_evd() const noexcept { return async_evd_; }
  DAT_EVD_HANDLE async_evd_handle() const noexcept;
  void raise(DAT_EVENT_NUMBER number, DAT_HANDLE subject, DAT_COUNT reason) noexcept;

  void settle_later(Unsettled& item) noexcept { lock_.settle_before_unlock(item); }
  /// For an item that could not be settled yet, and that no event will announce.
  void settle_again_soon(Unsettled& item) noexcept;

  /// What the consumer has yet to free before a graceful close; null if nothing.
  const Object* leftover() noexcept;
  void linger(Deadline deadline) noexcept {
    if (transport_) transport_->linger(deadline);
  }

  const std::string& name() const noexcept override { return name_; }
  Reactor& reactor() noexcept override { return poller_.reactor(); }
  bool may_defer() noexcept override { return poller_.may_defer(); }
  void request_poll() noexcept override { poller_.request_poll(); }
  void device_failed(std::string_view cause) noexcept override;
  void shared_queue_failed(const SharedQueue& queue) noexcept override;

 private:
  /// Carries async events to another IA's EVD. Its lock may only be taken with ours released.
  class AsyncRelay final : public Caller {
   public:
    DAT_EVD_HANDLE evd = DAT_EVD_OUT_OF_SCOPE;
    std::vector<std::pair<DAT_EVENT_NUMBER, DAT_ASYNCH_ERROR_EVENT_DATA>> pending;

   private:
    void dispatch(Dispatcher& dispatcher) override;
  };

  KeySpace keys_;
  Lock& lock_;
  const Provider& provider_;
  std::string name_;
  ProgressThread progress_thread_;
  Poller poller_;
  Waiters waiters_;
  Dispatcher dispatcher_;
  Inventory inventory_;
  List<Unsettled> postponed_;
  Timer postponed_timer_;
  Tally tally_;
  Evd* async_evd_ = nullptr;
  Lmr* reserved_lmr_ = nullptr;
  AsyncRelay relay_;
  bool failed_ = false;
  Capabilities capabilities_;
  std::vector<DAT_NAMED_ATTR> named_attributes_;
  std::unique_ptr<Transport> transport_;
};

/// How long a close or an exit waits for a peer that takes none of the completed sends.
inline constexpr std::chrono::seconds linger_time{5};

}  // namespace dapl
