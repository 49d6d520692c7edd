#include "providers/verbs/datagram.hpp"

#include <algorithm>
#include <bit>

namespace dapl::verbs {
namespace {

using namespace std::chrono_literals;

constexpr auto retry_delay = 25ms;

}  // namespace

/// One connect or accept. It removes itself from the pair's list when it has reported.
class DatagramPair::Introduction final : private Handshake::Owner {
 public:
  Introduction(DatagramPair& owner, const Address& peer)
      : owner_(owner),
        peer_{peer},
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

  void accept(std::list<Introduction>::iterator self, ConnectRequest& request, Bytes private_data) {
    self_ = self;
    peer_.passive = true;
    private_data_.append(request.private_data());
    new_handshake().accept(request, offer(private_data));
  }

 private:
  Handshake& new_handshake() {
    handshake_ = owner_.adapter().manager().create_handshake(*this);
    return *handshake_;
  }

  Offer offer(Bytes private_data) const noexcept {
    return {Service::datagram, *owner_.pair(), private_data};
  }

  void send_request() {
    new_handshake().connect(peer_.address, qualifier_, offer(private_data_.bytes()));
  }

  void try_again() noexcept {
    try {
      send_request();
    } catch (const std::exception& error) {
      fail(Outcome::broken, error.what(), {});
    }
  }

  void prepare(const Path& path) override {
    // A queue pair that is ready to send cannot change its port.
    if (path.address.port_num != owner_.port()) {
      throw Error(dat::error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
                  "the IA's address has moved to port %d; create the UD endpoint again",
                  path.address.port_num);
    }
    ibv_ah_attr address = path.address;
    auto handle = owner_.adapter().device().own(ibv_create_ah(owner_.pair()->pd, &address),
                                                Resource::address_handle);
    peer_.queue_number = path.remote_queue_number;
    peer_.route = owner_.adapter().address_handles().add(std::move(handle), owner_);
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
  std::unique_ptr<Handshake> handshake_;
  Timer expiry_, retry_;
};

DatagramPair::DatagramPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec)
    : QueuePair(adapter, host, spec),
      q_key_(adapter.manager().datagram_q_key()),
      handles_in_use_(std::bit_ceil(spec.request_depth)) {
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
  const std::size_t request_room = adapter().manager().datagram_request_room();
  if (spec.private_data.size() > request_room) {
    throw Error(dat::invalid_parameter(DAT_INVALID_ARG5),
                "a datagram endpoint connects with at most %zu bytes of private data, not %zu",
                request_room, spec.private_data.size());
  }
  introduce(spec.address, [&](auto introduction) { introduction->connect(introduction, spec); });
}

void DatagramPair::accept(Request& request, Bytes private_data) {
  auto& asked = static_cast<ConnectRequest&>(request);
  introduce(asked.peer(),
            [&](auto introduction) { introduction->accept(introduction, asked, private_data); });
}

void DatagramPair::post_request(const Work& work) noexcept {
  const Sequence newest = host().requests().tail() - 1;
  handles_in_use_[newest % handles_in_use_.size()] =
      adapter().address_handles().find(work.datagram.route, pair()->pd);
  QueuePair::post_request(work);
}

DatagramDestination DatagramPair::destination_of(Sequence datagram) const noexcept {
  return {handles_in_use_[datagram % handles_in_use_.size()].get(), q_key_};
}

bool DatagramPair::forget_peer(void* route) noexcept {
  if (!adapter().address_handles().find(route, pair()->pd)) return false;
  adapter().address_handles().remove(route);
  return true;
}

}  // namespace dapl::verbs
