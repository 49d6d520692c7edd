// An endpoint: its state and its two work queues. Its Connector makes and ends the connection. The
// members are defined in endpoint.cpp, endpoint_posting.cpp and endpoint_completion.cpp.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <list>
#include <memory>

#include "dapl/endpoint/connector.hpp"
#include "dapl/endpoint/endpoint_attributes.hpp"
#include "dapl/endpoint/endpoint_states.hpp"
#include "dapl/endpoint/srq.hpp"
#include "dapl/event/evd.hpp"
#include "dapl/memory/registration.hpp"

namespace dapl {

/// What an endpoint is tied to. Any may be null.
struct EndpointLinks {
  Ref<Pz> pz;
  Ref<Evd> receive_evd;
  Ref<Evd> request_evd;
  Ref<Evd> connect_evd;
  Ref<Srq> srq;
  /// In place of `connect_evd`: one of another IA, which is only reported back, and never fed.
  DAT_EVD_HANDLE foreign_connect_evd = DAT_HANDLE_NULL;
};

class Endpoint final : public Object, public ConnectionHost, private SrqWaiter {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_EP;

  Endpoint(Adapter& adapter, const EndpointLinks& links, const EndpointAttributes& attributes);
  ~Endpoint() override;

  DAT_EP_STATE state() const noexcept { return state_; }
  /// Also while it is disconnecting.
  bool is_connected() const noexcept {
    return state_ == states::connected || state_ == states::draining;
  }
  const EndpointLinks& links() const noexcept { return links_; }
  const EndpointAttributes& attributes() const noexcept { return attributes_; }
  DAT_EP_PARAM parameters() noexcept;
  Connector& connector() noexcept { return connector_; }
  const Connector& connector() const noexcept { return connector_; }
  std::size_t queue_bytes() const noexcept { return requests_.bytes() + receives_.bytes(); }

  // State

  /// The state's refusal of a call, if it has one.
  DAT_RETURN check(Input input) const noexcept;
  /// As check(), and that the endpoint has what a connection needs.
  DAT_RETURN check_ready(Input input) const noexcept;
  /// Follows the state table.
  DAT_RETURN apply(Input input) noexcept;

  /// Throws Error, with nothing changed.
  void modify(const EndpointLinks& links, const EndpointAttributes& attributes);
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard) noexcept;

  // Posting

  /// The usual post: one segment, in a state and with flags that need no thought. Null, with
  /// nothing changed, if it is anything else; post_request or post_receive then deals with it.
  template <Operation operation, auto find = &KeyTable<Extent>::find>
  [[gnu::always_inline]] Work* prepare_simple(Scatter scatter, DAT_DTO_COOKIE cookie,
                                              std::uint32_t flags) noexcept {
    constexpr bool is_receive = operation == Operation::receive;
    constexpr std::uint32_t simple_flags = is_receive ? 0 : DAT_COMPLETION_SUPPRESS_FLAG;
    WorkQueue& queue = is_receive ? receives_ : requests_;
    if (scatter.count != 1 || scatter.triplets == nullptr || (flags & ~simple_flags) != 0 ||
        queue.size() >= (is_receive ? simple_receives_ : simple_requests_)) [[unlikely]] {
      return nullptr;
    }
    const DAT_LMR_TRIPLET& triplet = *scatter.triplets;
    const Extent* extent = (adapter().keys().extents().*find)(triplet.lmr_context);
    if (extent == nullptr || triplet.segment_length - 1 >= simple_length_ ||
        !extent->permits(triplet, links_.pz.get(),
                         is_receive ? Direction::sink : Direction::source)) [[unlikely]] {
      return nullptr;
    }
    const Segment segment{extent->translate(triplet.virtual_address), triplet.segment_length,
                          triplet.lmr_context};
    Work& work = queue.spare();
    work.cookie = cookie.as_64;
    work.length = segment.length;
    work.segment_count = 1;
    work.operation = operation;
    work.flags = static_cast<std::uint8_t>(is_receive ? 0 : flags);
    work.only_segment = segment;
    return &work;
  }
  /// For the spare slot of each queue, once it is filled in.
  void start_request(const Work& work) noexcept {
    requests_.push();
    connector_.connection()->post_request(work);
  }
  void start_receive(const Work& work) noexcept {
    receives_.push();
    if (Connection* connection = connector_.connection()) connection->post_receive(work);
  }

  /// `wanted` has everything but its segments and flags. `remote_length` is that of an RDMA target.
  DAT_RETURN post_request(const Work& wanted, Scatter scatter, std::uint32_t flags,
                          DAT_RETURN_SUBTYPE flags_argument, std::uint32_t remote_length = 0);
  DAT_RETURN post_receive(Scatter scatter, DAT_DTO_COOKIE cookie, std::uint32_t flags);

  /// Whether a bind, fast registration or invalidation can be posted now.
  DAT_RETURN check_rebinding(std::uint32_t flags, DAT_RETURN_SUBTYPE flags_argument) const noexcept;
  /// Makes `next`, or nothing, the current one of `bindings`.
  void post_rebinding(Bindings& bindings, Rebinding::Kind kind, DAT_HANDLE subject,
                      const std::shared_ptr<Binding>& next, DAT_CONTEXT cookie,
                      std::uint32_t flags);

  /// Starts the requests that were waiting for a rebinding, as far as they can be.
  void release_held() noexcept;
  void stop_waiting_for_srq() noexcept { SrqWaiter::unlink(); }

  std::uint32_t outstanding_requests() const noexcept {
    return requests_.size() + static_cast<std::uint32_t>(held_.size());
  }
  const Completed& completed() const noexcept { return completed_; }
  /// Completed or not.
  OperationVolumes posted() const noexcept;
  std::uint64_t disconnects() const noexcept { return disconnects_; }

  // The connection's reports

  void complete_request(Status status) noexcept override;
  void claim_shared_receive(std::uint32_t slot) noexcept override;
  void complete_receive(Status status, const Arrival& arrival) noexcept override;
  void established(std::uint16_t local_port, Bytes private_data) noexcept override {
    connector_.established(local_port, private_data);
  }
  void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept override {
    connector_.ended(outcome, cause, reject_data);
  }
  using ConnectionHost::ended;
  void solicit() noexcept override;
  void device_error() noexcept override;
  void peer_found(const DatagramPeer& peer, Bytes private_data) noexcept override;
  void peer_failed(const Address& peer, Outcome outcome, std::string_view cause,
                   Bytes reject_data) noexcept override;

 private:
  const Work* claim_from_shared_queue() noexcept override;
  void receive_available() noexcept override;

  void count_silent_streams(int change) noexcept;
  void update_simple_limits() noexcept;
  void check_watermarks() noexcept;
  void log_transition(DAT_EP_STATE from, Input input, DAT_EVENT_NUMBER event) const noexcept;

  DAT_RETURN check_flags(Operation operation, std::uint32_t flags,
                         DAT_RETURN_SUBTYPE argument) const noexcept;
  DAT_RETURN check_service(Operation operation) const noexcept;
  DAT_RETURN check_request_room() const noexcept;
  DAT_RETURN fit_length(Operation operation, KeySpace::Resolved& resolved,
                        std::uint32_t remote_length) const noexcept;
  void submit(const Work& work);

  void flush() noexcept;
  bool takes_simply(const Evd* evd) const noexcept;
  void complete_any_request(Status status) noexcept;
  void complete_any_receive(Status status, const Arrival& arrival) noexcept;
  void retire_request(const Work& work, Status status) noexcept;
  void retire_rebinding(const Work& work, Status status) noexcept;
  void retire_receive(const Work& work, Status status, const Arrival& arrival) noexcept;
  template <class Fill>
  bool report(Evd* evd, DAT_EVENT_NUMBER number, bool notifies, Fill&& fill) noexcept;
  Status note_status(Status status, bool& queue_failed) noexcept;

  // What every post reads comes first. A simple post is allowed while its queue holds fewer than
  // these; they are 0 whenever the state, a watermark or a held request needs a closer look.
  std::uint32_t simple_requests_ = 0;
  std::uint32_t simple_receives_ = 0;
  std::uint32_t simple_length_ = 0;
  DAT_EP_STATE state_ = states::unconnected;
  EndpointLinks links_;
  Connector connector_{*this};

  /// Once an operation has failed, so does every later one of its queue.
  bool requests_failed_ = false;
  bool receives_failed_ = false;
  /// Set while the endpoint is being freed, when nothing may be reported any more.
  bool silenced_ = false;
  EndpointAttributes attributes_;
  Completed completed_;

  /// A rebinding that the core carries out itself, once every earlier request has completed, and
  /// the requests behind it. The provider has seen none of them.
  std::list<Work> held_;

  DAT_COUNT soft_watermark_ = DAT_WATERMARK_INFINITE;
  DAT_COUNT hard_watermark_ = DAT_WATERMARK_INFINITE;

  std::uint64_t disconnects_ = 0;
};

/// Makes what an event reports the thread's last failure. `endpoint` may be null.
void explain(const Endpoint* endpoint, const char* what) noexcept;

}  // namespace dapl
