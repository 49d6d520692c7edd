// An open IA that owns everything made through it.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/buffer.hpp"
#include "test/support/codes.hpp"
#include "test/support/endpoint.hpp"

namespace support {

/// Where to connect. Trivially copyable, so it can be sent to another process.
struct Address {
  sockaddr_in6 host{};  // or a sockaddr_in
  DAT_CONN_QUAL qualifier = 0;

  DAT_IA_ADDRESS_PTR pointer() { return reinterpret_cast<DAT_IA_ADDRESS_PTR>(&host); }
};

struct Listener {
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  Address address;
};

/// Destruction closes the IA abruptly, which frees its objects, and only then releases the memory
/// of its buffers. A test may still free any object itself.
class Adapter {
 public:
  /// Every right of DAT_MEM_PRIV_ALL_FLAG. Atomics need DAT_IB_MEM_PRIV_REMOTE_ATOMIC as well.
  static constexpr unsigned all_rights = DAT_MEM_PRIV_ALL_FLAG;

  explicit Adapter(std::string name, Where where = {});
  ~Adapter();
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  /// Closes the IA now. After a success the destructor leaves it alone.
  DAT_RETURN close(DAT_CLOSE_FLAGS flags = DAT_CLOSE_ABRUPT_FLAG);

  [[nodiscard]] DAT_IA_HANDLE ia() const { return ia_; }
  [[nodiscard]] DAT_EVD_HANDLE async_evd() const { return async_evd_; }
  /// The PZ of every buffer and endpoint for which no other is named.
  [[nodiscard]] DAT_PZ_HANDLE pz() const { return pz_; }
  [[nodiscard]] const DAT_IA_ATTR& limits() const { return limits_; }
  [[nodiscard]] const DAT_PROVIDER_ATTR& provider() const { return provider_; }
  [[nodiscard]] Address address(DAT_CONN_QUAL qualifier) const;
  /// Whether the provider, the transport or the vendor lists this named attribute.
  [[nodiscard]] bool advertises(std::string_view attribute) const;

  DAT_PZ_HANDLE new_pz(Where where = {});
  /// `flags` are DAT_EVD_FLAGS.
  DAT_EVD_HANDLE evd(unsigned flags, DAT_COUNT length = 256, DAT_CNO_HANDLE cno = DAT_HANDLE_NULL,
                     Where where = {});

  /// Zeroed heap memory, registered. `rights` are DAT_MEM_PRIV_FLAGS.
  Buffer buffer(std::size_t size, unsigned rights = all_rights, DAT_PZ_HANDLE pz = DAT_HANDLE_NULL,
                Where where = {});
  /// Zeroed heap memory, not registered.
  Bytes memory(std::size_t size);
  Buffer register_memory(Bytes bytes, unsigned rights = all_rights,
                         DAT_PZ_HANDLE pz = DAT_HANDLE_NULL, Where where = {});

  /// An endpoint with three EVDs of its own.
  Endpoint endpoint(const DAT_EP_ATTR& attributes = modest_attributes(), Where where = {});
  /// An endpoint on the EVDs that `evds` names.
  Endpoint endpoint_on(Endpoint evds, const DAT_EP_ATTR& attributes = modest_attributes(),
                       Where where = {});

  /// A public service point on a free qualifier.
  Listener listen(DAT_COUNT backlog = 16, DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG,
                  Where where = {});

 private:
  std::vector<std::vector<std::uint8_t>> memory_;
  DAT_IA_HANDLE ia_ = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE async_evd_ = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz_ = DAT_HANDLE_NULL;
  DAT_IA_ATTR limits_{};
  DAT_PROVIDER_ATTR provider_{};
};

}  // namespace support
