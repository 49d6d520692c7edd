#include "providers/verbs/datagram.hpp"

#include <algorithm>
#include <bit>

namespace dapl::verbs {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_delay = 25ms;
constexpr std::size_t request_room = 56 - datagram_request_header_size;

}  // namespace

/// One connect or accept. It removes itself from the pair's list when it has reported.
class DatagramPair::Introduction final : private Handshake::Owner {
 public:
  Introduction(DatagramPair& owner, const Address& peer)
      : owner_(owner),
        peer_{peer},
        placeholder_(create_placeholder()),
        expiry_(owner.adapter().host().reactor(),
                [this] { fail(Outcome::timed_out, "the peer did not answer in time", {}); }),
        retry_(owner.adapter().host().reactor(), [this] { try_again(); }) {}

  void connect(std::list<Introduction>::iterator self, const ConnectSpec& spec) {
    self_ = self;
    qualifier_ = spec.qualifier;
    private_data_.append(spec.private_data);
    last_retry_ = std::min(spec.deadline, Clock::now() + refusal_grace);
    expiry_.start(spec.deadline);
    send_request();
  }

  void accept(std::list<Introduction>::iterator self, CmRequest& request, Bytes private_data) {
    self_ = self;
    peer_.passive = true;
    private_data_.append(request.private_data());
    if (!prepare(request.id(), {Service::datagram, request.datagram_queue(), {}})) {
      return fail(Outcome::broken, "the peer gave up before it was accepted", {});
    }
    handshake_.emplace(owner_.adapter(), as_owner()).accept(request, offer(private_data));
  }

 private:
  Handshake::Owner& as_owner() noexcept { return *this; }

  /// A connection manager takes a second handshake from one queue pair as a sign that the first is
  /// stale. So each borrows the number of a queue pair that is never used.
  Counted<ibv_qp> create_placeholder() const {
    const ibv_qp& real = *owner_.pair();
    ibv_qp_init_attr wanted{.send_cq = real.send_cq,
                            .recv_cq = real.recv_cq,
                            .cap = {1, 1, 1, 1, 0},
                            .qp_type = IBV_QPT_UD};
    return owner_.adapter().device().own(ibv_create_qp(real.pd, &wanted), Resource::queue_pair);
  }

  Offer offer(Bytes private_data) const noexcept {
    return {{Service::datagram, owner_.pair()->qp_num, private_data}, placeholder_->qp_num};
  }

  void send_request() {
    handshake_.emplace(owner_.adapter(), as_owner())
        .connect(peer_.address, qualifier_, offer(private_data_.bytes()));
  }

  void try_again() noexcept {
    try {
      placeholder_ = create_placeholder();
      send_request();
    } catch (const std::exception& error) {
      fail(Outcome::broken, error.what(), {});
    }
  }

  bool prepare(rdma_cm_id& id, const SetupData& setup) override {
    auto path = transition_to(IBV_QPS_RTR, id);
    if (!path) return false;
    auto handle = owner_.adapter().device().own(
        ibv_create_ah(owner_.pair()->pd, &path->attributes.ah_attr), Resource::address_handle);
    peer_.queue_number = setup.datagram_queue;
    peer_.route = owner_.adapter().address_handles().add(std::move(handle), owner_);
    return true;
  }

  void established(Bytes private_data) noexcept override {
    // Consumers tell their peers apart by the private data, so the accepting side gets the
    // request's.
    owner_.host().peer_found(peer_, peer_.passive ? private_data_.bytes() : private_data);
    owner_.introductions_.erase(self_);
  }

  void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept override {
    // The requester disconnects as soon as it has the reply, and that can overtake its
    // ready-to-use.
    if (peer_.passive && outcome == Outcome::disconnected) return established({});
    if (outcome == Outcome::refused && Clock::now() + retry_delay < last_retry_) {
      return retry_.start(retry_delay);
    }
    fail(outcome, cause, reject_data);
  }

  void fail(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
    owner_.adapter().address_handles().remove(peer_.route);
    owner_.host().peer_failed(peer_.address, outcome, cause, reject_data);
    owner_.introductions_.erase(self_);
  }

  DatagramPair& owner_;
  std::list<Introduction>::iterator self_;
  DatagramPeer peer_;
  Qualifier qualifier_ = 0;
  Payload private_data_;  // of the request
  Deadline last_retry_;
  Counted<ibv_qp> placeholder_;
  std::optional<Handshake> handshake_;
  Timer expiry_, retry_;
};

DatagramPair::DatagramPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec)
    : QueuePair(adapter, host, spec), handles_in_use_(std::bit_ceil(spec.request_depth)) {
  receives().start();
  modify({.qp_state = IBV_QPS_RTR}, IBV_QP_STATE);
  modify({.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN);
  report_completions();
  requests().start();
}

DatagramPair::~DatagramPair() {
  close();
  adapter().address_handles().remove_all_of(*this);
}

template <class Start>
void DatagramPair::introduce(const Address& peer, Start start) {
  const auto introduction = introductions_.emplace(introductions_.end(), *this, peer);
  try {
    start(introduction);
  } catch (...) {
    introductions_.erase(introduction);
    throw;
  }
}

void DatagramPair::connect(const ConnectSpec& spec) {
  if (spec.private_data.size() > request_room) {
    throw Error(dat::invalid_parameter(DAT_INVALID_ARG5),
                "a datagram endpoint connects with at most %zu bytes of private data, not %zu",
                request_room, spec.private_data.size());
  }
  introduce(spec.address, [&](auto introduction) { introduction->connect(introduction, spec); });
}

void DatagramPair::accept(Request& request, Bytes private_data) {
  auto& asked = static_cast<CmRequest&>(request);
  introduce(asked.peer(),
            [&](auto introduction) { introduction->accept(introduction, asked, private_data); });
}

void DatagramPair::post_request(const Work& work) noexcept {
  const Sequence newest = host().requests().tail() - 1;
  handles_in_use_[newest % handles_in_use_.size()] =
      adapter().address_handles().find(work.datagram.route, pair()->pd);
  QueuePair::post_request(work);
}

ibv_ah* DatagramPair::address_handle_for(Sequence datagram) const noexcept {
  return handles_in_use_[datagram % handles_in_use_.size()].get();
}

bool DatagramPair::forget_peer(void* route) noexcept {
  if (!adapter().address_handles().find(route, pair()->pd)) return false;
  adapter().address_handles().remove(route);
  return true;
}

}  // namespace dapl::verbs
