#include "test/bench/adapter.hpp"

#include <dlfcn.h>

// Dapple's own calls are looked up at run time, so that the same program can measure OpenFabrics
// uDAPL, which lacks them.
extern "C" const char* dapple_last_failure(void) {
  auto* call = reinterpret_cast<decltype(&dapple_last_failure)>(dlsym(RTLD_NEXT, __func__));
  return call != nullptr ? call() : "";
}

extern "C" DAT_RETURN dapple_ep_transport(DAT_EP_HANDLE ep, const char** name) {
  auto* call = reinterpret_cast<decltype(&dapple_ep_transport)>(dlsym(RTLD_NEXT, __func__));
  return call != nullptr ? call(ep, name) : DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED;
}

namespace dapple::bench {
namespace {

constexpr std::chrono::seconds connect_timeout{60};

}  // namespace

Adapter::Adapter(const char* name, Waiting waiting) : ia(name), waiting_(waiting) {}

Endpoint Adapter::create_stream_endpoint(std::size_t size) const {
  DAT_EP_ATTR attributes{};
  attributes.service_type = DAT_SERVICE_TYPE_RC;
  attributes.max_message_size = attributes.max_rdma_size = static_cast<DAT_SEG_LENGTH>(size);
  attributes.max_recv_dtos = attributes.max_request_dtos = 2 * window;
  attributes.max_recv_iov = attributes.max_request_iov = 1;
  attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 1;
  attributes.max_rdma_read_in = attributes.max_rdma_read_out = 16;
  return {pz, completions, completions, connections_, &attributes};
}

void Adapter::connect(const Endpoint& endpoint, const Listener& peer) const {
  endpoint.connect(peer.address, peer.qualifier, connect_timeout);
  await(DAT_CONNECTION_EVENT_ESTABLISHED);
}

void Adapter::accept(const Endpoint& endpoint) const {
  next<ConnectionRequest>(requests_, waiting_).accept(endpoint);
  await(DAT_CONNECTION_EVENT_ESTABLISHED);
}

void Adapter::join(const Endpoint& mine, const Adapter& other, const Endpoint& theirs) const {
  const Listener peer = other.listener();
  mine.connect(peer.address, peer.qualifier, connect_timeout);
  other.accept(theirs);
  await(DAT_CONNECTION_EVENT_ESTABLISHED);
}

void Adapter::await(DAT_EVENT_NUMBER connection_event) const {
  const DAT_EVENT_NUMBER number = next<ConnectionEvent>(connections_, waiting_).number;
  if (number != connection_event) {
    fail("unexpected connection event " + std::to_string(number), dapple_last_failure());
  }
}

void require_transport(const Endpoint& endpoint, std::string_view name) {
  if (endpoint.transport() != name) fail("the connection is carried by", endpoint.transport());
}

Pair::Pair(Team& pair_team, const Options& options, Waiting waiting)
    : team(pair_team),
      adapter(options.adapter, waiting),
      endpoint(adapter.create_stream_endpoint(options.size)),
      peer_(team.from(1, adapter.listener())) {
  join(endpoint);
  if (options.transport != nullptr) require_transport(endpoint, options.transport);
}

void Pair::join(const Endpoint& another) const {
  if (team.leads()) {
    adapter.connect(another, peer_);
  } else {
    adapter.accept(another);
  }
}

}  // namespace dapple::bench
