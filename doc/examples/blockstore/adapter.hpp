// The kDAPL set-up that the target and the client have in common.
#pragma once

#include <dat2/kdat.h>

#include <dat2/dapple.h>

#include <charconv>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace blockstore {

inline void check(DAT_RETURN result, const char* call) {
  if (result != DAT_SUCCESS)
    throw std::runtime_error(std::string(call) + ": " + dapple_last_failure());
}

inline uint64_t parse_number(std::string_view word) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc{} || end != word.end())
    throw std::runtime_error("not a number: " + std::string(word));
  return number;
}

template <typename Object>
DAT_LMR_TRIPLET segment(Object& object, DAT_LMR_CONTEXT key, uint32_t length = sizeof(Object)) {
  return {.virtual_address = reinterpret_cast<uintptr_t>(&object),
          .segment_length = length,
          .lmr_context = key};
}

/// An adapter with one protection zone, and one EVD whose upcall runs one event at a time.
/// Destroying it frees every DAT object, and no upcall runs afterwards.
class Adapter {
 public:
  Adapter(std::string name, DAT_COUNT queue_length, DAT_UPCALL_OBJECT upcall) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE opened = DAT_HANDLE_NULL;
    check(dat_ia_open(name.data(), queue_length, &async_evd, &opened), "dat_ia_open");
    ia_.reset(opened);
    // What matters here also comes as a connection event, so this queue is only kept empty.
    const DAT_UPCALL_OBJECT ignore{nullptr, [](DAT_PVOID, const DAT_EVENT*, DAT_BOOLEAN) {}};
    check(
        dat_evd_modify_upcall(async_evd, DAT_UPCALL_SINGLE_INSTANCE, &ignore, DAT_UPCALL_INVOC_ANY),
        "dat_evd_modify_upcall");
    check(dat_pz_create(ia(), &pz_), "dat_pz_create");
    constexpr int streams =
        DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG;
    check(dat_evd_kcreate(ia(), queue_length, DAT_UPCALL_SINGLE_INSTANCE, &upcall,
                          static_cast<DAT_EVD_FLAGS>(streams), &evd_),
          "dat_evd_kcreate");
  }

  [[nodiscard]] DAT_IA_HANDLE ia() const { return ia_.get(); }
  [[nodiscard]] DAT_PZ_HANDLE pz() const { return pz_; }
  [[nodiscard]] DAT_EVD_HANDLE evd() const { return evd_; }

  /// Returns once no upcall is running or will start.
  void stop_upcalls() const {
    dat_evd_modify_upcall(evd_, DAT_UPCALL_TEARDOWN, nullptr, DAT_UPCALL_INVOC_NEW);
  }

  /// Memory that no peer can reach.
  DAT_LMR_CONTEXT register_local(void* memory, size_t length) const {
    constexpr int rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    DAT_LMR_CONTEXT key = 0;
    check(dat_lmr_kcreate(ia(), DAT_MEM_TYPE_VIRTUAL, {.for_va = memory}, length, pz_,
                          static_cast<DAT_MEM_PRIV_FLAGS>(rights), DAT_VA_TYPE_VA,
                          DAT_MEM_OPTIMIZE_DONT_CARE, &lmr, &key, nullptr, nullptr, nullptr),
          "dat_lmr_kcreate");
    return key;
  }

 private:
  struct Close {
    void operator()(DAT_IA_HANDLE ia) const { dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }
  };

  std::unique_ptr<void, Close> ia_;
  DAT_PZ_HANDLE pz_ = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE evd_ = DAT_HANDLE_NULL;
};

}  // namespace blockstore
