// What the core keeps for the peers of a UD endpoint. Only verbs has such endpoints, and its tests
// do not run under ThreadSanitizer, as these do.

#include <dat2/dat_ib_extensions.h>
#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "test/core/scripted_provider.hpp"
#include "test/support/connection.hpp"

namespace {

using namespace support;

void* private_data_of_next_peer(const Endpoint& endpoint) {
  DAT_EVENT event{};
  must(dat_evd_dequeue(endpoint.connect_evd, &event));
  return event.event_data.connect_event_data.private_data;
}

DAT_RETURN free_peer(const Endpoint& endpoint, void* private_data) {
  return dat_ib_ud_cm_free(endpoint.handle, DAT_CONTEXT{private_data});
}

// The two calls take different locks, unless the endpoint is on the IA's home worker.
TEST(DatagramPeers, OneThreadFreesPeersWhileAnotherTakesTheEventsOfMore) {
  constexpr int peers = 4;
  Adapter adapter(scripted::introducer_name);
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.service_type = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);
  attributes.max_message_size = 1024;

  for (int endpoints = 0; endpoints < 3; ++endpoints) {
    const Endpoint endpoint = adapter.endpoint(attributes);
    for (int peer = 0; peer < 2 * peers; ++peer) start_connect(endpoint, adapter.address(5000));
    std::vector<void*> earlier(peers);
    for (void*& data : earlier) data = private_data_of_next_peer(endpoint);

    const std::jthread freeing([&] {
      for (void* data : earlier) EXPECT_EQ(free_peer(endpoint, data), DAT_SUCCESS);
    });
    for (int peer = 0; peer < peers; ++peer)
      EXPECT_NE(private_data_of_next_peer(endpoint), nullptr);
  }
}

}  // namespace
