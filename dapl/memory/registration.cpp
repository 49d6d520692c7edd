#include "dapl/memory/registration.hpp"

#include <dat2/dat_ib_extensions.h>

#include <algorithm>

#include "dapl/memory/lmr.hpp"

namespace dapl {

Rights Range::rights() const noexcept {
  return {.local_write = (privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0,
          .remote_read = (privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG) != 0,
          .remote_write = (privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG) != 0,
          .remote_atomic = (privileges & DAT_IB_MEM_PRIV_REMOTE_ATOMIC) != 0};
}

Registration::Registration(Lmr& owner, Pz* pz, const Range& range, Rights rights)
    : adapter_(owner.adapter()),
      extent_{{.start = range.zero_based ? 0 : reinterpret_cast<std::uintptr_t>(range.address),
               .length = range.length,
               .base = reinterpret_cast<std::uintptr_t>(range.address)},
              pz,
              range.rights().local_write,
              rights.remote_write,
              &owner},
      region_(
          adapter_.transport().create_region({pz != nullptr ? &pz->zone() : nullptr, range.address,
                                              range.length, rights, range.zero_based})) {
  adapter_.keys().add(*region_, extent_);
  if (pz != nullptr) adapter_.tally().registered_bytes.add(extent_.length);
}

Registration::~Registration() {
  adapter_.keys().remove(*region_, extent_);
  if (extent_.pz != nullptr) adapter_.tally().registered_bytes.live -= extent_.length;
}

void Binding::create_window(Region& parent, Pz& pz, Connection* only_for) {
  auto window = adapter_.transport().create_window(
      parent, {&pz.zone(), range_.address, range_.length, range_.rights(), range_.zero_based},
      only_for);
  KeyTable<Binding>& bindings = adapter_.keys().bindings();
  // A card hands out the key of a window again once that window's connection has ended.
  const Binding* former = bindings.find(window->remote_key());
  if (former != nullptr && former->confined_) bindings.erase(window->remote_key());
  enter(bindings, window->remote_key(), *this);
  confined_ = only_for != nullptr;
  window_ = std::move(window);
}

void Binding::open_window(Lmr& lmr, const DAT_LMR_TRIPLET& triplet, Connection* only_for) {
  create_window(lmr.registration()->region(), *lmr.pz(), only_for);
  lmr_ = &lmr;
  triplet_ = triplet;
}

void Binding::register_memory(Lmr& lmr, Connection* only_for) {
  const Rights rights = range_.rights();
  if (only_for == nullptr || !rights.any_remote()) {
    registration_.emplace(lmr, lmr.pz(), range_, rights);
    return;
  }
  // Only a window can be confined to a connection, so the region itself stays local.
  const bool written = rights.local_write || rights.remote_write || rights.remote_atomic;
  registration_.emplace(lmr, lmr.pz(), range_, Rights{.local_write = written});
  create_window(registration_->region(), *lmr.pz(), only_for);
}

bool Binding::quiesce() noexcept {
  return (!window_ || window_->quiesce()) && (!registration_ || registration_->region().quiesce());
}

void Binding::resume() noexcept {
  if (window_) window_->resume();
  if (registration_) registration_->region().resume();
}

void Binding::revoke() noexcept {
  KeyTable<Binding>& bindings = adapter_.keys().bindings();
  if (window_ && bindings.find(window_->remote_key()) == this) {
    bindings.erase(window_->remote_key());
  }
  window_.reset();
  registration_.reset();
  lmr_ = nullptr;
}

const Registration& Binding::underlying() const noexcept {
  return registration_ ? *registration_ : *static_cast<const Lmr&>(*lmr_).registration();
}

Key Binding::remote_key() const noexcept {
  if (window_) return window_->remote_key();
  return registration_ && range_.rights().any_remote() ? registration_->region().remote_key() : 0;
}

Bindings::~Bindings() {
  for (const auto& binding : ending_) binding->revoke();
  if (current_) current_->revoke();
}

bool Bindings::quiesce() noexcept {
  return (!current_ || current_->quiesce()) && std::ranges::all_of(ending_, &Binding::quiesce);
}

void Bindings::resume() noexcept {
  if (current_) current_->resume();
  std::ranges::for_each(ending_, &Binding::resume);
}

std::unique_ptr<Rebinding> Bindings::prepare(Rebinding::Kind kind, DAT_HANDLE subject,
                                             std::shared_ptr<Binding> next) {
  std::erase_if(ending_, [](const auto& binding) { return !binding->live(); });
  ending_.reserve(ending_.size() + 1);
  return std::make_unique<Rebinding>(Rebinding{kind, subject, std::move(next), current_});
}

void Bindings::commit(std::shared_ptr<Binding> next) noexcept {
  if (current_) ending_.push_back(std::move(current_));
  current_ = std::move(next);
}

DAT_LMR_TRIPLET local_triplet_for(Adapter& adapter, const DAT_RMR_TRIPLET& sink) {
  const Registration* registration = nullptr;
  Range range;
  if (const Binding* binding = adapter.keys().bindings().find(sink.rmr_context)) {
    registration = &binding->underlying();
    range = binding->range();
  } else if (const Extent* extent = adapter.keys().find_remote_sink(sink.rmr_context);
             extent != nullptr && extent->lmr->parameters().rmr_context == sink.rmr_context) {
    registration = extent->lmr->registration();
    range = extent->lmr->range();
  }
  if (registration == nullptr || !range.rights().remote_write) {
    throw Error(dat::error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE),
                "%s: cannot read into key %#x: it is no bound RMR with the remote write right",
                adapter.label(), sink.rmr_context);
  }
  const auto base = reinterpret_cast<std::uintptr_t>(range.address);
  const Bounds window{.start = range.zero_based ? 0 : base, .length = range.length, .base = base};
  if (!window.contains(sink.virtual_address, sink.segment_length)) {
    throw Error(dat::invalid_parameter(DAT_INVALID_ARG2),
                "%s: cannot read into key %#x: the triplet lies outside the RMR", adapter.label(),
                sink.rmr_context);
  }
  const Extent& lmr = registration->extent();
  return {window.translate(sink.virtual_address) - lmr.base + lmr.start, sink.segment_length,
          registration->region().local_key()};
}

}  // namespace dapl
