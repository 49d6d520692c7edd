#include "providers/verbs/rdma_cm/handshake.hpp"

#include <endian.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/rdma_cm/listener.hpp"
#include "providers/verbs/sigpipe_guard.hpp"

namespace dapl::verbs {
namespace {

/// An orderly close takes one round trip between the cards, and no action of the peer's consumer.
constexpr int longest_close_ms = 100;

/// What the kernel has worked out for the move into `state`; empty if the peer has given up.
std::optional<ibv_qp_attr> attributes_for(ibv_qp_state state, rdma_cm_id& id) {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  const int result = rdma_init_qp_attr(&id, &attributes, &mask);
  if (result != 0 && errno == EINVAL) return std::nullopt;
  check(result, "cannot learn the path to the peer");
  return attributes;
}

SetupData setup_data_for(const Offer& offer) {
  return {offer.service, offer.service == Service::datagram ? offer.pair.qp_num : 0,
          offer.private_data};
}

}  // namespace

CmHandshake::~CmHandshake() {
  connect_thread_.reset();
  // In any other state, destroying the identifier sends the right message.
  if (state_ == State::connected && !device_.is_iwarp()) manager_.disconnect(std::move(id_));
}

void CmHandshake::connect(const Address& peer, Qualifier qualifier, const Offer& offer) {
  target_ = device_.destination_for(peer).with_port(port_for(qualifier));
  if (target_.family() != device_.address().family()) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "cannot reach %s from %s, an address of the other family", peer.text().c_str(),
                device_.address().text().c_str());
  }
  set_parameters(offer, encode_request(setup_data_for(offer)));
  id_ = manager_.create_id(*this);
  state_ = State::connecting;
  resolve_address();
}

void CmHandshake::accept(ConnectRequest& request, const Offer& offer) {
  auto& asked = static_cast<CmRequest&>(request);
  manager_.adopt(asked.id());
  const bool must_refuse_reads = device_.quirks().grants_any_read_depth && offer.reads_in == 0 &&
                                 asked.depths().reads_out != 0;
  set_parameters(offer, must_refuse_reads ? encode_reply_refusing_reads(offer.private_data)
                                          : encode_reply(setup_data_for(offer)));
  if (!device_.is_iwarp() && !prepare(asked.id(), asked.datagram_queue())) {
    return end(Outcome::broken, "the peer gave up before it was accepted");
  }
  id_ = asked.take_id();
  id_->context = static_cast<CmHandler*>(this);
  state_ = State::accepting;
  const SigpipeGuard guard(id_->verbs);
  if (rdma_accept(id_.get(), &parameters_) != 0) fail_call(errno);
}

void CmHandshake::set_parameters(const Offer& offer, const Payload& payload) {
  service_ = offer.service;
  std::uint32_t queue_number = offer.pair.qp_num;
  if (service_ == Service::datagram) {
    ibv_qp_init_attr wanted{.send_cq = offer.pair.send_cq,
                            .recv_cq = offer.pair.recv_cq,
                            .cap = {1, 1, 1, 1, 0},
                            .qp_type = IBV_QPT_UD};
    placeholder_ = device_.own(ibv_create_qp(offer.pair.pd, &wanted), Resource::queue_pair);
    queue_number = placeholder_->qp_num;
  }
  payload_ = payload;
  const Retries retries = retries_for(service_);
  parameters_ = {.private_data = payload_.bytes().data(),
                 .private_data_len = static_cast<std::uint8_t>(payload_.bytes().size()),
                 .responder_resources = offer.reads_in,
                 .initiator_depth = offer.reads_out,
                 .flow_control = 1,
                 .retry_count = retries.transport,
                 .rnr_retry_count = retries.receiver_not_ready,
                 .srq = service_ != Service::datagram && offer.pair.srq != nullptr,
                 .qp_num = queue_number};
}

bool CmHandshake::prepare(rdma_cm_id& id, std::uint32_t datagram_queue) {
  const auto initial = attributes_for(IBV_QPS_INIT, id);
  const auto receiving = attributes_for(IBV_QPS_RTR, id);
  const auto sending = attributes_for(IBV_QPS_RTS, id);
  if (!initial || !receiving || !sending) return false;
  const std::uint32_t ack_timer = device_.settings().ack_timer;
  if (state_ == State::connecting) owner_.limit_reads_out(sending->max_rd_atomic);
  owner_.prepare({.address = receiving->ah_attr,
                  .partition = initial->pkey_index,
                  .mtu = receiving->path_mtu,
                  .remote_queue_number =
                      service_ == Service::datagram ? datagram_queue : receiving->dest_qp_num,
                  .send_psn = sending->sq_psn,
                  .receive_psn = receiving->rq_psn,
                  .ack_timer = static_cast<std::uint8_t>(
                      ack_timer == Settings::from_path_record ? sending->timeout : ack_timer)});
  return true;
}

std::uint16_t CmHandshake::local_port() const noexcept {
  return be16toh(rdma_get_src_port(id_.get()));
}

// Destroying the queue pair of an iWARP card resets its TCP connection, and the last sends, which
// completed when TCP had them, could be lost. rdma_disconnect sends a FIN behind them instead.
bool CmHandshake::begin_close() noexcept {
  if (state_ != State::connected || !device_.is_iwarp() ||
      device_.quirks().destroy_closes_in_order) {
    return false;
  }
  const SigpipeGuard guard(id_->verbs);
  if (rdma_disconnect(id_.get()) != 0) return false;
  state_ = State::closing;
  return true;
}

std::optional<AbandonedConnect> CmHandshake::release_queue_pair() noexcept {
  connect_thread_.reset();
  if (begin_close()) await_close();
  if (!called_connect_ || state_ != State::connecting) return std::nullopt;
  state_ = State::over;
  id_->context = nullptr;
  AbandonedConnect connect;
  connect.event_channel = manager_.share_channel();
  connect.id.reset(id_.release());
  return connect;
}

// The queue pair must be gone when the consumer's call returns, so this one wait cannot be left to
// the reactor. Nor may other connections' events be handled here, hence the channel of its own.
void CmHandshake::await_close() noexcept {
  private_channel_ = open_event_channel();
  if (!private_channel_ || rdma_migrate_id(id_.get(), private_channel_.get()) != 0) return;
  pollfd closed{private_channel_->fd, POLLIN, 0};
  poll(&closed, 1, longest_close_ms);
}

void CmHandshake::handle(const CmEvent& event) noexcept {
  if (state_ == State::over) return;
  try {
    advance(event);
  } catch (const Error& error) {
    end(Outcome::broken, error.what());
  } catch (const std::bad_alloc&) {
    end(Outcome::broken, "there is no memory for the handshake");
  }
}

void CmHandshake::advance(const CmEvent& event) {
  // ARP and the subnet manager are both slow to answer while a large job starts.
  const Settings& settings = device_.settings();
  const bool timed_out = event.status == -ETIMEDOUT;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_ERROR:
      return timed_out && address_tries_ < settings.address_tries ? resolve_address() : end(event);
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return timed_out && route_tries_ < settings.route_tries ? resolve_route() : end(event);
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (device_.is_device_of(*id_)) return resolve_route();
      return end(Outcome::unreachable,
                 "the IA's address has moved to another RDMA device; open the IA again");
    case RDMA_CM_EVENT_ROUTE_RESOLVED: return send_request();
    case RDMA_CM_EVENT_CONNECT_RESPONSE: return take_reply(event);
    case RDMA_CM_EVENT_ESTABLISHED:
      if (state_ == State::connecting) return take_iwarp_reply(event);
      if (state_ != State::accepting) return;
      state_ = State::connected;
      return owner_.established({});
    default: return end(event);
  }
}

void CmHandshake::resolve_address() {
  ++address_tries_;
  Address local = device_.address();
  const auto timeout = static_cast<int>(device_.settings().address_timeout_ms);
  if (rdma_resolve_addr(id_.get(), local.get(), target_.get(), timeout) == 0) return;
  const int number = errno;
  if (number == ENOMEM) check(number, "cannot resolve the peer's address");
  end({RDMA_CM_EVENT_ADDR_ERROR, -number});
}

void CmHandshake::resolve_route() noexcept {
  ++route_tries_;
  const auto timeout = static_cast<int>(device_.settings().route_timeout_ms);
  if (rdma_resolve_route(id_.get(), timeout) != 0) end({RDMA_CM_EVENT_ROUTE_ERROR, -errno});
}

void CmHandshake::send_request() {
  if (!device_.is_iwarp()) {
    if (rdma_connect(id_.get(), &parameters_) != 0) fail_call(errno);
    return;
  }
  connect_thread_ = std::make_unique<ConnectThread>(manager_.host().reactor(), *id_, parameters_,
                                                    [this](int failure) {
                                                      connect_thread_.reset();
                                                      if (failure != 0) fail_call(failure);
                                                    });
  called_connect_ = true;
}

void CmHandshake::take_reply(const CmEvent& event) {
  const auto reply = decode_reply(service_, event.payload.bytes());
  if (!reply) return end(Outcome::broken, "the peer accepted, but knows only reliable connections");
  if (!prepare(*id_, reply->datagram_queue)) {
    return end(Outcome::broken, "the peer gave up after accepting");
  }
  if (rdma_establish(id_.get()) != 0) return fail_call(errno);
  state_ = State::connected;
  owner_.established(reply->private_data);
}

// The depth comes from the event, because not every driver gives it to ibv_query_qp.
void CmHandshake::take_iwarp_reply(const CmEvent& event) noexcept {
  connect_thread_.reset();
  state_ = State::connected;
  const auto without_reads = decode_reply_refusing_reads(event.payload.bytes());
  if (without_reads) {
    owner_.limit_reads_out(0);
  } else if (const auto depth = event.peer_depths(device_.quirks().depths_in_reply).reads_in) {
    owner_.limit_reads_out(*depth);
  }
  owner_.established(without_reads.value_or(event.payload.bytes()));
}

void CmHandshake::fail_call(int number) noexcept { end({RDMA_CM_EVENT_CONNECT_ERROR, -number}); }

void CmHandshake::end(const CmEvent& event) noexcept {
  const EndingRow* row = ending_for(event.type, event.status);
  if (row == nullptr) return;
  if (row->outcome == Outcome::refused && state_ == State::connecting) {
    if (const auto data = after_reject_mark(event.payload.bytes())) {
      return end(Outcome::peer_rejected, "the peer's consumer rejected the request", *data);
    }
  }
  if (row->status || event.status == 0) return end(row->outcome, row->cause);
  std::array<char, 192> cause{};
  std::array<char, 64> meaning{};
  if (event.status < 0) {
    std::snprintf(cause.data(), cause.size(), "%s (%s)", row->cause,
                  strerror_r(-event.status, meaning.data(), meaning.size()));
  } else {
    std::snprintf(cause.data(), cause.size(), "%s (reason %d)", row->cause, event.status);
  }
  end(row->outcome, cause.data());
}

void CmHandshake::end(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  connect_thread_.reset();
  state_ = State::over;
  owner_.ended(outcome, cause, reject_data);
}

}  // namespace dapl::verbs
