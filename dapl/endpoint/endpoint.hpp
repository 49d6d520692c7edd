// An endpoint: its state and its two work queues. Its Connector makes and ends the connection. The
// members are defined in endpoint.cpp, endpoint_posting.cpp and endpoint_completion.cpp.
#pragma once

#include <dat2/udat.h>

#include <algorithm>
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

class Endpoint final : public ConnectionHost,
                       public Object,
                       private SrqWaiter,
                       private WorkersEndpoint {
 public:
  static constexpr DAT_HANDLE_TYPE handle_type = DAT_HANDLE_TYPE_EP;

  /// `worker` is that of the completion EVDs and the SRQ, here and in modify().
  Endpoint(Adapter& adapter, Worker& worker, const EndpointLinks& links,
           const EndpointAttributes& attributes);
  ~Endpoint() override;

  Lock& lock() const noexcept { return *lock_; }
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
  void modify(Worker& worker, const EndpointLinks& links, const EndpointAttributes& attributes);
  void set_watermarks(DAT_COUNT soft, DAT_COUNT hard) noexcept;

  // Posting

  // The short path's posts come in two halves, so that the first need not call anything. It fills
  // in the queue's spare slot, or returns null, with nothing changed, if it is in any doubt.

  template <Operation operation>
  [[gnu::always_inline]] Work* prepare(const DAT_LMR_TRIPLET& triplet, DAT_DTO_COOKIE cookie,
                                       std::uint32_t flags) noexcept {
    constexpr bool receives = operation == Operation::receive;
    constexpr bool reads = operation == Operation::read;
    WorkQueue& queue = receives ? receives_ : requests_;
    const std::uint32_t room = receives ? short_.receives : reads ? short_.reads : short_.requests;
    std::uint64_t address = 0;
    if (triplet.segment_length - 1 >= short_.length ||
        !resolve_one(triplet, receives || reads ? Direction::sink : Direction::source, address) ||
        queue.size() >= room) [[unlikely]] {
      return nullptr;
    }
    Work& work = queue.spare();
    work.only_segment.address = address;
    fill_short(work, operation, triplet, cookie, flags);
    return &work;
  }
  [[gnu::always_inline]] bool resolve_one(const DAT_LMR_TRIPLET& triplet, Direction direction,
                                          std::uint64_t& address) noexcept {
    RecentKey& recent = direction == Direction::sink ? short_.sink : short_.source;
    return adapter().keys().resolve_one(triplet, links_.pz, direction, recent, address);
  }
  void start_request(const Work& work) noexcept {
    requests_.push();
    connector_.connection()->post_request(work);
  }
  /// In place of prepare(), for a send that the provider may finish at once.
  [[gnu::always_inline]] bool may_send_at_once(const DAT_LMR_TRIPLET& triplet) const noexcept {
    return triplet.segment_length - 1 < short_.send_at_once && requests_.empty() &&
           short_.request_evd->has_room();
  }
  /// `address` is that of the triplet in this process.
  [[gnu::always_inline]] bool send_at_once(std::uint64_t address, const DAT_LMR_TRIPLET& triplet,
                                           DAT_DTO_COOKIE cookie, std::uint32_t flags) noexcept {
    const Bytes message(reinterpret_cast<const std::byte*>(address), triplet.segment_length);
    if (!connector_.connection()->send_at_once(message)) [[unlikely]] {
      return false;
    }
    complete_short(Operation::send, cookie.as_64, triplet.segment_length, flags);
    return true;
  }
  /// True if the connection has yet to be told, with Connector::post_receive.
  [[nodiscard]] bool start_receive() noexcept {
    receives_.push();
    return connector_.wants_next_receive();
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
  void complete_plain_receive(const Work& receive, std::uint32_t length) noexcept override;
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
  static constexpr auto no_watermark = static_cast<std::uint32_t>(DAT_WATERMARK_INFINITE);

  /// What the short path may do at present. It is worked out whenever its inputs change, so that a
  /// post or a completion need look at nothing else. Zero or null leaves a case to the general
  /// path.
  struct ShortLimits {
    /// An operation can be posted while its queue holds fewer than these.
    std::uint32_t requests = 0, reads = 0, receives = 0;
    std::uint32_t length = 0, send_at_once = 0;
    Evd* request_evd = nullptr;
    Evd* receive_evd = nullptr;
    DAT_COUNT* unreaped = nullptr;
    /// The lower of the two watermarks.
    std::uint32_t watermark = no_watermark;
    RecentKey source{}, sink{};
  };

  [[gnu::always_inline]] void complete_short(Operation operation, std::uint64_t cookie,
                                             std::uint32_t length, std::uint32_t flags) noexcept {
    completed_.succeeded[operation].add(length);
    if ((flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0) return;
    const DAT_DTOS kind = operation == Operation::send    ? DAT_DTO_SEND
                          : operation == Operation::write ? DAT_DTO_RDMA_WRITE
                                                          : DAT_DTO_RDMA_READ;
    short_.request_evd->post_success(handle(), cookie, length, kind, nullptr);
  }

  const Work* claim_from_shared_queue() noexcept override;
  void receive_available() noexcept override;
  void break_connection(std::string_view cause) noexcept override { ended(Outcome::broken, cause); }
  void moved_from(Worker& former) noexcept override;

  void count_silent_streams(int change) noexcept;
  void update_short_limits() noexcept;
  void check_watermarks() noexcept {
    if (receives_.size() > short_.watermark) report_watermarks();
  }
  [[gnu::cold]] void report_watermarks() noexcept;
  void log_transition(DAT_EP_STATE from, Input input, DAT_EVENT_NUMBER event) const noexcept;

  DAT_RETURN check_flags(Operation operation, std::uint32_t flags,
                         DAT_RETURN_SUBTYPE argument) const noexcept;
  DAT_RETURN check_service(Operation operation) const noexcept;
  DAT_RETURN check_request_room() const noexcept;
  DAT_RETURN fit_length(Operation operation, KeySpace::Resolved& resolved,
                        std::uint32_t remote_length) const noexcept;
  void submit(const Work& work);

  void flush() noexcept;
  void complete_any_request(Status status) noexcept;
  void complete_any_receive(Status status, Arrival arrival) noexcept;
  void retire_request(const Work& work, Status status) noexcept;
  void retire_rebinding(const Work& work, Status status) noexcept;
  void retire_receive(const Work& work, Status status, const Arrival& arrival) noexcept;
  template <class Fill>
  bool report(Evd* evd, DAT_EVENT_NUMBER number, bool notifies, Fill&& fill) noexcept;
  Status note_status(Status status, bool& queue_failed) noexcept;

  // What every post reads comes first.
  ShortLimits short_;
  Lock* lock_ = &worker().lock();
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

  /// Unsigned, so that DAT_WATERMARK_INFINITE is the largest value.
  std::uint32_t soft_watermark_ = no_watermark;
  std::uint32_t hard_watermark_ = no_watermark;

  std::uint64_t disconnects_ = 0;
};

/// Makes what an event reports the thread's last failure. `endpoint` may be null.
void explain(const Endpoint* endpoint, const char* what) noexcept;

}  // namespace dapl
