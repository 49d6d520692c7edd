#include "providers/verbs/rdma_cm/listener.hpp"

#include <endian.h>

#include <cerrno>
#include <cinttypes>
#include <new>

#include "providers/verbs/sigpipe_guard.hpp"

namespace dapl::verbs {
namespace {

/// Requests that the kernel keeps until they are read. iWARP sets memory aside for each.
constexpr int backlog = 1024, iwarp_backlog = 256;
constexpr int tries_for_any_port = 32;

}  // namespace

CmRequest::CmRequest(Owned<rdma_cm_id> id, const SetupData& setup, PeerDepths depths) noexcept
    : ConnectRequest(Address::from(rdma_get_peer_addr(id.get())).value_or(Address()), setup.service,
                     depths, setup.private_data),
      id_(std::move(id)),
      datagram_queue_(setup.datagram_queue) {}

void CmRequest::reject(Bytes private_data) noexcept {
  const Payload payload = encode_reject(private_data);
  const SigpipeGuard guard(id_->verbs);
  // It fails only if the requester has gone.
  rdma_reject(id_.get(), payload.bytes().data(), payload.bytes().size());
}

CmListener::CmListener(CmManager& manager, ListenerHost& host, std::optional<Qualifier> qualifier)
    : manager_(manager), host_(host) {
  if (qualifier == 0U) throw Error(DAT_CONN_QUAL_IN_USE, "qualifier 0 stands for no port");
  const std::uint16_t port = port_for(qualifier.value_or(0));
  if (qualifier) manager.release(port);
  int failure = listen_on(port);
  // On iWARP, a port that is free to rdma_cm may yet be a TCP socket's.
  for (int tries = 1; !qualifier && failure == EADDRINUSE && tries < tries_for_any_port; ++tries) {
    failure = listen_on(port);
  }
  if (failure == EADDRINUSE || failure == EACCES) {
    throw Error(DAT_CONN_QUAL_IN_USE, "cannot listen on port %u of %s: %s", port,
                manager.device().address().text().c_str(),
                failure == EACCES ? "it takes privileges; use a qualifier from 1024 up"
                                  : "it is in use; see \"rdma resource show cm_id\"");
  }
  if (failure != 0) {
    throw Error::from_errno(failure, DAT_RESOURCE_DEVICE, "cannot listen on port %u of %s", port,
                            manager.device().address().text().c_str());
  }
  qualifier_ = qualifier.value_or(be16toh(rdma_get_src_port(id_.get())));
}

int CmListener::listen_on(std::uint16_t port) {
  id_ = manager_.create_id(*this);
  const Address address = manager_.device().address().with_port(port);
  const bool listening =
      bind_address(*id_, address) == 0 &&
      rdma_listen(id_.get(), manager_.device().is_iwarp() ? iwarp_backlog : backlog) == 0;
  return listening ? 0 : errno;
}

void CmListener::handle(const CmEvent& event) noexcept {
  if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
  Owned<rdma_cm_id> id(event.id);
  // Should the requester give up before the consumer answers, the accept finds that out.
  id->context = nullptr;
  const rdma_conn_param& asked = event.parameters;
  const auto setup =
      decode_request({asked.retry_count, asked.rnr_retry_count}, event.payload.bytes());
  const Device& device = manager_.device();
  if (!setup || !device.is_device_of(*id)) {
    dat::log(dat::Topic::warning, "%s: dropped a request for qualifier %" PRIu64 ": %s",
             manager_.host().name().c_str(), qualifier_,
             setup ? "it came through another RDMA device" : "it is malformed");
    return;
  }
  const PeerDepths depths = event.peer_depths(device.is_iwarp() ? device.quirks().depths_in_request
                                                                : DepthReport::as_documented);
  std::unique_ptr<CmRequest> request(new (std::nothrow) CmRequest(std::move(id), *setup, depths));
  if (!request) return;
  const RequestInfo info = request->info(device.max_reads_in());
  host_.request_arrived(std::move(request), info);
}

}  // namespace dapl::verbs
