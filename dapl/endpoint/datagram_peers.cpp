#include "dapl/endpoint/datagram_peers.hpp"

#include "dapl/event/extension_events.hpp"

namespace dapl {

// Until it has a peer, the endpoint may connect and accept in the states in which any other may.
DAT_RETURN DatagramPeers::check_ready(Input first_time) const noexcept {
  return endpoint_.check_ready(endpoint_.state() == states::connected ? Input::introduce
                                                                      : first_time);
}

DAT_RETURN DatagramPeers::connect(const ConnectSpec& spec) {
  if (const DAT_RETURN refusal = check_ready(Input::connect)) return refusal;
  connector_.start_connect(spec);
  return endpoint_.apply(Input::introduce);
}

DAT_RETURN DatagramPeers::accept(Request& request, const RequestInfo& info, Qualifier qualifier,
                                 bool offered, Bytes private_data) {
  DAT_RETURN refusal = check_ready(offered ? Input::accept_offered : Input::accept);
  if (refusal == DAT_SUCCESS)
    refusal = connector_.start_accept(request, info, qualifier, private_data);
  return refusal != DAT_SUCCESS ? refusal : endpoint_.apply(Input::introduce);
}

void DatagramPeers::found(const DatagramPeer& peer, Bytes private_data) noexcept {
  // Even an empty piece is kept: its address is how the consumer names the introduction.
  connector_.keep(private_data);
  auto data =
      extension_data(peer.passive ? DAT_IB_UD_PASSIVE_REMOTE_AH : DAT_IB_UD_REMOTE_AH, true);
  data.remote_ah.ah = static_cast<ibv_ah*>(peer.route);
  data.remote_ah.qpn = peer.queue_number;
  // The report may come from within the accept of a request that still holds the endpoint.
  if (endpoint_.state() != states::connected) endpoint_.apply(Input::introduce);
  endpoint_.apply(Input::peer_found);
  raise(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, data, peer.address);
}

void DatagramPeers::failed(const Address& peer, Outcome outcome, std::string_view cause,
                           Bytes reject_data) noexcept {
  if (!reject_data.empty()) connector_.keep(reject_data);
  connector_.count(outcome);
  connector_.note_failure(cause);
  dat::log(dat::Topic::error, "%s: UD EP %p: %s", endpoint_.adapter().label(), endpoint_.handle(),
           connector_.failure().c_str());
  if (outcome == Outcome::peer_rejected) {
    raise(DAT_IB_UD_CONNECTION_REJECT_EVENT, extension_data(DAT_IB_UD_CONNECT_REJECT, false), peer);
  } else {
    raise(DAT_IB_UD_CONNECTION_ERROR_EVENT, extension_data(DAT_IB_UD_CONNECT_ERROR, false), peer);
  }
}

void DatagramPeers::raise(DAT_IB_EVENT_NUMBER number, DAT_IB_EXTENSION_EVENT_DATA data,
                          const Address& peer) noexcept {
  std::memcpy(&data.remote_ah.ia_addr, peer.get(), peer.size());
  data.context.as_ptr = connector_.next_events_data_.data();
  connector_.raise(event_number(number), &data);
}

}  // namespace dapl
