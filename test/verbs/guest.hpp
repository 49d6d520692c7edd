// What the tests that run in the guest share.
#pragma once

#include <arpa/inet.h>
#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dirent.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/connection.hpp"
#include "test/verbs/variables.hpp"

namespace verbs_test {

using namespace support;
using namespace std::chrono_literals;

/// These tests add and delete interfaces and devices, so they run nowhere else.
class InGuest : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("DAPPLE_GUEST") == nullptr) GTEST_SKIP() << "run it with test/guest/run";
  }
};

class OnAdapter : public InGuest, public testing::WithParamInterface<const char*> {};
inline const auto both_devices = testing::Values("rxe0", "siw0");
/// Soft-RoCE with rdma_cm, and with scm.
inline const auto both_setups = testing::Values("rxe0", "scm");
inline std::string adapter_name(const testing::TestParamInfo<const char*>& info) {
  return info.param;
}

/// Throws unless the condition holds; unlike an assertion, this works in a Child.
inline void require(bool condition, const std::string& what, Where where = {}) {
  if (!condition) throw Failure(what, where);
}

inline void require_mention(const std::string& part, Where where = {}) {
  const std::string sentence = dapple_last_failure();
  require(sentence.find(part) != std::string::npos, '"' + sentence + "\" lacks \"" + part + '"',
          where);
}

inline void shell(const std::string& command, Where where = {}) {
  require(std::system(command.c_str()) == 0, command + " failed", where);
}

inline int open_descriptors() {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

inline Address at(const char* host, DAT_CONN_QUAL qualifier) {
  Address address{.qualifier = qualifier};
  address.host.sin6_family = AF_INET;
  inet_pton(AF_INET, host, &reinterpret_cast<sockaddr_in*>(&address.host)->sin_addr);
  return address;
}

inline DAT_RETURN try_to_open(std::string name) {
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_ia_open(name.data(), 8, &async, &ia);
  return code == DAT_SUCCESS ? dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) : code;
}

inline DAT_EP_ATTR unreliable_attributes() {
  static DAT_NAMED_ATTR service{"DAPPLE_SERVICE", "UC"};
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.ep_transport_specific_count = 1;
  attributes.ep_transport_specific = &service;
  return attributes;
}

inline DAT_EP_ATTR datagram_attributes() {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.service_type = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
  attributes.max_message_size = 1024;
  return attributes;
}

inline DAT_SRQ_HANDLE small_shared_queue(Adapter& adapter) {
  DAT_SRQ_ATTR wanted{.max_recv_dtos = 4, .max_recv_iov = 2, .low_watermark = 0};
  DAT_SRQ_HANDLE shared = DAT_HANDLE_NULL;
  must(dat_srq_create(adapter.ia(), adapter.pz(), &wanted, &shared));
  return shared;
}

inline Endpoint endpoint_on(Adapter& adapter, DAT_SRQ_HANDLE shared) {
  Endpoint endpoint = adapter.endpoint();
  const DAT_EP_ATTR attributes = modest_attributes();
  must(dat_ep_create_with_srq(adapter.ia(), adapter.pz(), endpoint.recv_evd, endpoint.request_evd,
                              endpoint.connect_evd, shared, &attributes, &endpoint.handle));
  return endpoint;
}

/// Every other 16 bytes of the buffer, so that no two can be merged.
inline std::vector<DAT_LMR_TRIPLET> scattered(const Buffer& buffer, int count) {
  std::vector<DAT_LMR_TRIPLET> segments;
  for (int index = 0; index < count; ++index)
    segments.push_back(buffer.slice(32 * index, 16).local());
  return segments;
}

/// The value of a provider-specific attribute; empty if the adapter has none of that name.
inline std::string attribute_of(const Adapter& adapter, std::string_view name) {
  const DAT_PROVIDER_ATTR& provider = adapter.provider();
  for (const DAT_NAMED_ATTR& each :
       std::span(provider.provider_specific_attr, provider.num_provider_specific_attr)) {
    if (each.name == name) return each.value;
  }
  return {};
}

/// Sends one checked message from the client to the server.
inline void exchange(ConnectedPair& pair, Where where = {}) {
  const Buffer from = pair.client_side.buffer(300);
  const Buffer into = pair.server_side.buffer(300);
  from.fill(7);
  pair.server.recv(into, 0, 0, where);
  pair.client.send(from, 0, 0, where);
  next_success(pair.client.request_evd, where);
  next_success(pair.server.recv_evd, where);
  require(into.holds(7), "the message changed on its way", where);
}

}  // namespace verbs_test
