#include "dapl/ia/failure.hpp"

#include <cerrno>
#include <new>

#include "dapl/endpoint/endpoint.hpp"

namespace dapl {
namespace {

Error translate_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error::from_errno(ENOMEM, DAT_RESOURCE_MEMORY, "an allocation failed");
  } catch (const std::exception& failure) {
    return {dat::error(DAT_INTERNAL_ERROR), "internal error: %s", failure.what()};
  } catch (...) {
    return {dat::error(DAT_INTERNAL_ERROR), "internal error in a provider"};
  }
}

std::uintmax_t live(Adapter& adapter, DAT_HANDLE_TYPE type) noexcept {
  return adapter.inventory()[type].count.live;
}

template <class T>
std::uintmax_t queue_bytes(Adapter& adapter) noexcept {
  std::uintmax_t sum = 0;
  for (const Object& object : adapter.inventory()[T::handle_type].objects) {
    sum += static_cast<const T&>(object).queue_bytes();
  }
  return sum;
}

Error with_descriptor_use(const Error& error, Adapter& adapter) noexcept {
  const Tally& tally = adapter.tally();
  const std::size_t held = ForkFence().noted_descriptors();
  return {error.code(),
          "%s (the library holds %zu; in this IA: connections %ju, requests %ju, "
          "service points %ju, CNOs %ju)",
          error.what(),
          held,
          std::uintmax_t{tally.connections.live},
          live(adapter, DAT_HANDLE_TYPE_CR),
          std::uintmax_t{tally.service_points.live},
          live(adapter, DAT_HANDLE_TYPE_CNO)};
}

Error with_memory_use(const Error& error, Adapter& adapter) noexcept {
  const std::uintmax_t bytes =
      queue_bytes<Endpoint>(adapter) + queue_bytes<Evd>(adapter) + queue_bytes<Srq>(adapter);
  return {error.code(),
          "%s (in this IA: queues %ju KiB, EPs %ju, EVDs %ju, SRQs %ju, LMRs %ju, connections %ju)",
          error.what(),
          bytes / 1024,
          live(adapter, DAT_HANDLE_TYPE_EP),
          live(adapter, DAT_HANDLE_TYPE_EVD),
          live(adapter, DAT_HANDLE_TYPE_SRQ),
          live(adapter, DAT_HANDLE_TYPE_LMR),
          std::uintmax_t{adapter.tally().connections.live}};
}

}  // namespace

Error current_error(Adapter* adapter) noexcept {
  Error error = translate_exception();
  if (adapter == nullptr) return error;
  switch (error.system_error()) {
    case EMFILE:
    case ENFILE: return with_descriptor_use(error, *adapter);
    case ENOMEM:
    case ENOBUFS: return with_memory_use(error, *adapter);
    default: return error;
  }
}

}  // namespace dapl
