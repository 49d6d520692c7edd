#include "dapl/ia/inventory.hpp"

#include <algorithm>
#include <cerrno>

#include "dapl/ia/worker.hpp"
#include "dapl/provider/error.hpp"

namespace dapl {
namespace {

struct KindRow {
  DAT_HANDLE_TYPE type;
  const char* name;
  DAT_RETURN_SUBTYPE handle_error;
  DAT_RETURN_SUBTYPE resource;
};

/// In an order in which they can be destroyed.
constexpr auto kind_rows = std::to_array<KindRow>({
    {DAT_HANDLE_TYPE_CR, "CR", DAT_INVALID_HANDLE_CR, DAT_RESOURCE_MEMORY},
    {DAT_HANDLE_TYPE_PSP, "PSP", DAT_INVALID_HANDLE_PSP, DAT_RESOURCE_MEMORY},
    {DAT_HANDLE_TYPE_RSP, "RSP", DAT_INVALID_HANDLE_RSP, DAT_RESOURCE_MEMORY},
    {DAT_HANDLE_TYPE_CSP, "CSP", DAT_INVALID_HANDLE_CSP, DAT_RESOURCE_MEMORY},
    {DAT_HANDLE_TYPE_EP, "EP", DAT_INVALID_HANDLE_EP, DAT_RESOURCE_TEP},
    {DAT_HANDLE_TYPE_RMR, "RMR", DAT_INVALID_HANDLE_RMR, DAT_RESOURCE_MEMORY_REGION},
    {DAT_HANDLE_TYPE_SRQ, "SRQ", DAT_INVALID_HANDLE_SRQ, DAT_RESOURCE_SRQ},
    {DAT_HANDLE_TYPE_LMR, "LMR", DAT_INVALID_HANDLE_LMR, DAT_RESOURCE_MEMORY_REGION},
    {DAT_HANDLE_TYPE_PZ, "PZ", DAT_INVALID_HANDLE_PZ, DAT_RESOURCE_PROTECTION_DOMAIN},
    {DAT_HANDLE_TYPE_EVD, "EVD", DAT_INVALID_HANDLE1, DAT_RESOURCE_TEVD},
    {DAT_HANDLE_TYPE_CNO, "CNO", DAT_INVALID_HANDLE_CNO, DAT_RESOURCE_MEMORY},
    {DAT_HANDLE_TYPE_IA, "IA", DAT_INVALID_HANDLE_IA, DAT_RESOURCE_DEVICE},
});
static_assert(kind_rows.size() == DAT_HANDLE_TYPE_EXTENSION_BASE);

const KindRow& row_of(DAT_HANDLE_TYPE type) {
  return *std::ranges::find(kind_rows, type, &KindRow::type);
}

}  // namespace

const char* name_of(DAT_HANDLE_TYPE type) noexcept { return row_of(type).name; }

DAT_RETURN_SUBTYPE handle_error_of(DAT_HANDLE_TYPE type) noexcept {
  return row_of(type).handle_error;
}

void Inventory::require_room(DAT_HANDLE_TYPE type, const char* adapter_name) const {
  const Kind& kind = kinds_[type];
  if (kind.count.live < kind.ceiling) return;
  throw Error(dat::no_resources(row_of(type).resource),
              "cannot create another %s: this IA holds %ju, and the limit of %s is %ju; free some",
              name_of(type), kind.count.live.load(), adapter_name, kind.ceiling);
}

void Inventory::add(Object& object, DAT_HANDLE_TYPE type) {
  dat::HandleSlot* slot = dat::acquire_slot();
  if (slot == nullptr && errno != ENOSPC) {
    throw Error::from_errno(errno, row_of(type).resource, "cannot map room for more handles");
  }
  if (slot == nullptr) {
    throw Error(dat::no_resources(row_of(type).resource),
                "cannot create another %s: all %zu handles of this process are in use; free some",
                name_of(type), dat::max_handles);
  }
  slot->object = &object;
  slot->type = type;
  slot->provider.store(&table_, std::memory_order_release);
  // A request can still arrive while a closing IA waits for its threads.
  if (!retracted_)
    slot->guard.store(static_cast<Lock*>(&object.worker().lock()), std::memory_order_release);
  object.slot_ = slot;
  object.type_ = type;

  Kind& kind = kinds_[type];
  kind.objects.push_back(object);
  kind.count.add(1);
  ++kind.created;
}

void Inventory::destroy(Object& object) noexcept {
  dat::release_slot(*object.slot_);
  --kinds_[object.type_].count.live;
  delete &object;
}

void Inventory::retract_handles() noexcept {
  retracted_ = true;
  for (Kind& kind : kinds_) {
    for (Object& object : kind.objects)
      object.slot_->guard.store(nullptr, std::memory_order_release);
  }
}

void Inventory::destroy_all() noexcept {
  for (const KindRow& row : kind_rows) {
    List<Object>& objects = kinds_[row.type].objects;
    while (row.type != DAT_HANDLE_TYPE_IA && !objects.empty()) destroy(objects.front());
  }
  for (Object& adapter : kinds_[DAT_HANDLE_TYPE_IA].objects) dat::release_slot(*adapter.slot_);
}

}  // namespace dapl
