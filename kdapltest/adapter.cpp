#include "kdapltest/adapter.hpp"

#include <dat2/dat_ib_extensions.h>
#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>

#include "dat/registry/interfaces.hpp"

namespace kdapltest {
namespace {

constexpr DAT_COUNT async_queue_length = 16;
constexpr size_t buffer_alignment = 256;

DAT_RETURN close_ia(DAT_IA_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

int remote_rights_for(const Operation& operation, Side side) {
  if (operation.initiator == side || operation.transfer == Transfer::send) return 0;
  if (operation.is_atomic()) {
    // Some devices grant atomics only together with remote write.
    return int{DAT_IB_MEM_PRIV_REMOTE_ATOMIC} | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
  }
  return operation.transfer == Transfer::rdma_read ? DAT_MEM_PRIV_REMOTE_READ_FLAG
                                                   : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
}

}  // namespace

Handle open_ia(const std::string& name) {
  std::string writable_name = name;
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN result = dat_ia_open(writable_name.data(), async_queue_length, &async_evd, &ia);
  if (DAT_GET_TYPE(result) == DAT_PROVIDER_NOT_FOUND) {
    const Failure failure = Failure::from_return("dat_ia_open", result);
    throw failure.with_cause(failure.cause() + " (datinfo lists what -D takes)");
  }
  require(result, "dat_ia_open");
  return Handle(ia, {close_ia});
}

Handle create_pz(DAT_IA_HANDLE ia) {
  return create_handle("dat_pz_create", dat_pz_free,
                       [ia](DAT_HANDLE* pz) { return dat_pz_create(ia, pz); });
}

Adapter::Adapter(const std::string& name) : ia_(open_ia(name)) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  require(dat_ia_query(ia(), &async_evd, DAT_IA_FIELD_ALL, &attributes_, 0, nullptr),
          "dat_ia_query");
  pz_ = create_pz(ia());
}

bool Adapter::is_loopback() const {
  return dat::rank_of(*attributes_.ia_address_ptr) == dat::AddressRank::loopback;
}

sockaddr_storage Adapter::resolve(const std::string& host) const {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    throw Failure("getaddrinfo", "", fmt::format("{:?}: {}", host, gai_strerror(error)));
  }
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != attributes_.ia_address_ptr->sa_family) {
    chosen = chosen->ai_next;
  }
  if (chosen == nullptr) chosen = found;
  sockaddr_storage address{};
  std::memcpy(&address, chosen->ai_addr, chosen->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

Region register_memory(const Adapter& adapter, std::span<std::byte> memory, int remote_rights) {
  const auto rights = static_cast<DAT_MEM_PRIV_FLAGS>(
      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG | remote_rights);
  Region region;
  region.lmr = create_handle("dat_lmr_kcreate", dat_lmr_free, [&](DAT_HANDLE* lmr) {
    return dat_lmr_kcreate(adapter.ia(), DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()},
                           memory.size(), adapter.pz(), rights, DAT_VA_TYPE_VA,
                           DAT_MEM_OPTIMIZE_DONT_CARE, lmr, &region.local, &region.remote, nullptr,
                           nullptr);
  });
  return region;
}

Buffer::Buffer(const Adapter& adapter, uint32_t segment_size, uint32_t segments, int remote_rights)
    : storage_(size_t{segment_size} * segments + buffer_alignment) {
  const size_t padding = -reinterpret_cast<uintptr_t>(storage_.data()) % buffer_alignment;
  bytes_ = std::span(storage_).subspan(padding, size_t{segment_size} * segments);
  // An empty region cannot be registered.
  region_ =
      register_memory(adapter, {bytes_.data(), std::max<size_t>(bytes_.size(), 1)}, remote_rights);
  for (size_t index = 0; index < segments; ++index) {
    segments_.push_back({.virtual_address = key().address + index * segment_size,
                         .segment_length = segment_size,
                         .lmr_context = region_.local});
  }
}

Buffer::Buffer(const Adapter& adapter, const Operation& operation, Side side)
    : Buffer(adapter, operation.segment_size, operation.segments,
             remote_rights_for(operation, side)) {}

wire::Key Buffer::key() const {
  return {region_.remote, reinterpret_cast<uintptr_t>(bytes_.data())};
}

void Buffer::assign(std::span<const std::byte> content) {
  std::copy_n(content.begin(), std::min(content.size(), bytes_.size()), bytes_.begin());
}

}  // namespace kdapltest
