#include "providers/verbs/rdma_cm/handshake.hpp"

#include <endian.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "providers/verbs/maps.hpp"
#include "providers/verbs/sigpipe_guard.hpp"

namespace dapl::verbs {
namespace {

constexpr int resolve_milliseconds = 4000;
/// A subnet manager may be slow while a large job starts.
constexpr int most_route_resolutions = 8;

rdma_conn_param parameters_for(const Offer& offer, const Payload& payload) {
  const Retries retries = retries_for(offer.setup.service);
  return {.private_data = payload.bytes().data(),
          .private_data_len = static_cast<std::uint8_t>(payload.bytes().size()),
          .responder_resources = offer.reads_in,
          .initiator_depth = offer.reads_out,
          .flow_control = 1,
          .retry_count = retries.transport,
          .rnr_retry_count = retries.receiver_not_ready,
          .srq = offer.shared_queue,
          .qp_num = offer.queue_number};
}

}  // namespace

std::optional<Transition> transition_to(ibv_qp_state state, rdma_cm_id& id) {
  Transition transition{};
  transition.attributes.qp_state = state;
  const int result = rdma_init_qp_attr(&id, &transition.attributes, &transition.mask);
  if (result != 0 && errno == EINVAL) return std::nullopt;
  check(result, "cannot learn the path to the peer");
  return transition;
}

Handshake::~Handshake() {
  stop_connect_call();
  // In any other state, destroying the identifier sends the right message.
  if (state_ == State::connected && !adapter_.device().is_iwarp()) {
    adapter_.manager().disconnect(std::move(id_));
  }
}

void Handshake::connect(const Address& peer, Qualifier qualifier, const Offer& offer) {
  Address local = adapter_.device().address();
  // No device serves the loopback interface, so "this host" means the IA's own address.
  Address target =
      (peer.is_loopback() || peer.is_wildcard() ? local : peer).with_port(port_for(qualifier));
  if (target.family() != local.family()) {
    throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                "cannot reach %s from %s, an address of the other family", peer.text().c_str(),
                local.text().c_str());
  }
  service_ = offer.setup.service;
  payload_ = encode_request(offer.setup);
  parameters_ = parameters_for(offer, payload_);
  id_ = adapter_.manager().create_id(*this);
  state_ = State::connecting;
  if (rdma_resolve_addr(id_.get(), local.get(), target.get(), resolve_milliseconds) == 0) return;
  const int number = errno;
  if (number == ENOMEM) check(number, "cannot resolve the peer's address");
  end({RDMA_CM_EVENT_ADDR_ERROR, -number});
}

void Handshake::accept(CmRequest& request, const Offer& offer) noexcept {
  payload_ = encode_reply(offer.setup);
  parameters_ = parameters_for(offer, payload_);
  id_ = request.take_id();
  id_->context = static_cast<CmHandler*>(this);
  state_ = State::accepting;
  const SigpipeGuard guard(id_->verbs);
  if (rdma_accept(id_.get(), &parameters_) != 0) fail_call(errno);
}

void Handshake::abandon_to(AbandonedConnect& connect) noexcept {
  state_ = State::over;
  id_->context = nullptr;
  connect.event_channel = adapter_.manager().share_channel();
  connect.id.reset(id_.release());
}

std::uint16_t Handshake::local_port() const noexcept {
  return be16toh(rdma_get_src_port(id_.get()));
}

void Handshake::handle(const CmEvent& event) noexcept {
  if (state_ == State::over) return;
  try {
    advance(event);
  } catch (const Error& error) {
    end(Outcome::broken, error.what());
  } catch (const std::bad_alloc&) {
    end(Outcome::broken, "there is no memory for the handshake");
  }
}

void Handshake::advance(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ROUTE_ERROR:
      if (event.status != -ETIMEDOUT || resolutions_ == most_route_resolutions) return end(event);
      [[fallthrough]];
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      ++resolutions_;
      if (rdma_resolve_route(id_.get(), resolve_milliseconds) == 0) return;
      return end({RDMA_CM_EVENT_ROUTE_ERROR, -errno});
    case RDMA_CM_EVENT_ROUTE_RESOLVED: return send_request();
    case RDMA_CM_EVENT_CONNECT_RESPONSE: return take_reply(event);
    case RDMA_CM_EVENT_ESTABLISHED: {
      if (state_ == State::connected) return;
      stop_connect_call();
      const bool active = std::exchange(state_, State::connected) == State::connecting;
      return owner_.established(active ? event.payload.bytes() : Bytes());
    }
    default: return end(event);
  }
}

void Handshake::send_request() {
  if (!adapter_.device().is_iwarp()) {
    if (rdma_connect(id_.get(), &parameters_) != 0) fail_call(errno);
    return;
  }
  connect_thread_ = std::make_unique<ConnectThread>(adapter_.host().reactor(), *id_, parameters_,
                                                    [this](int failure) {
                                                      stop_connect_call();
                                                      if (failure != 0) fail_call(failure);
                                                    });
  called_connect_ = true;
}

void Handshake::take_reply(const CmEvent& event) {
  const auto reply = decode_reply(service_, event.payload.bytes());
  if (!reply) return end(Outcome::broken, "the peer accepted, but knows only reliable connections");
  if (!owner_.prepare(*id_, *reply))
    return end(Outcome::broken, "the peer gave up after accepting");
  if (rdma_establish(id_.get()) != 0) return fail_call(errno);
  state_ = State::connected;
  owner_.established(reply->private_data);
}

void Handshake::fail_call(int number) noexcept { end({RDMA_CM_EVENT_CONNECT_ERROR, -number}); }

void Handshake::end(const CmEvent& event) noexcept {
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

void Handshake::end(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  stop_connect_call();
  state_ = State::over;
  owner_.ended(outcome, cause, reject_data);
}

}  // namespace dapl::verbs
