#include "providers/verbs/connection.hpp"

#include <algorithm>
#include <array>

namespace dapl::verbs {
namespace {

using namespace std::chrono_literals;

/// A sender that finds no receive tries again after 1.28 ms; rdma_cm would make it 655 ms.
constexpr std::uint8_t not_ready_delay_code = 14;

constexpr int only_for_reliable = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
                                  IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                  IBV_QP_MAX_QP_RD_ATOMIC;

/// Soft-iWARP has no ready-to-receive message, which causes two races. Data that closely follows
/// the MPA reply aborts the connecting side's set-up, so the accepting side sends nothing until a
/// message has arrived or the first of these delays has passed. And the driver overlooks data that
/// arrives while it takes over the socket, until more comes, so an empty write follows each delay.
constexpr std::array empty_write_delays{100ms, 900ms, 4000ms};

}  // namespace

ConnectedPair::ConnectedPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec)
    : QueuePair(adapter, host, spec),
      service_(spec.service),
      shared_queue_(spec.shared_queue != nullptr),
      reads_in_(service_ == Service::reliable ? spec.reads_in : 0),
      reads_out_(service_ == Service::reliable ? spec.reads_out : 0),
      empty_write_timer_(adapter.host().reactor(), [this] { prompt_peer(); }),
      handshake_(adapter, *this) {}

ConnectedPair::~ConnectedPair() {
  handshake_.stop_connect_call();
  if (!handshake_.destroy_would_block()) {
    close();
    return;
  }
  AbandonedConnect connect;
  handshake_.abandon_to(connect);
  close_into(connect);
  dispose_of(std::move(connect));
}

Offer ConnectedPair::offer(Bytes private_data) const noexcept {
  return {{service_, 0, private_data}, pair()->qp_num, reads_in_, reads_out_, shared_queue_};
}

void ConnectedPair::connect(const ConnectSpec& spec) {
  receives().start();
  handshake_.connect(spec.address, spec.qualifier, offer(spec.private_data));
}

void ConnectedPair::accept(Request& request, Bytes private_data) {
  receives().start();
  auto& asked = static_cast<CmRequest&>(request);
  reads_in_ = std::min(reads_in_, asked.parameters().responder_resources);
  reads_out_ = std::min(reads_out_, asked.parameters().initiator_depth);
  accepted_ = true;
  const bool reads_are_unwanted = reads_in_ == 0 && asked.parameters().responder_resources != 0;
  if (reads_are_unwanted && adapter().device().is_soft_iwarp()) {
    handshake_.accept(asked, offer(encode_reply_refusing_reads(private_data).bytes()));
  } else if (adapter().device().is_iwarp() || prepare(asked.id(), {})) {
    handshake_.accept(asked, offer(private_data));
  } else {
    host().ended(Outcome::broken, "the peer gave up before it was accepted");
  }
}

bool ConnectedPair::prepare(rdma_cm_id& id, const SetupData& /*reply*/) {
  const int allowed = service_ == Service::reliable ? ~0 : ~only_for_reliable;

  auto receiving = transition_to(IBV_QPS_RTR, id);
  if (!receiving) return false;
  receiving->attributes.max_dest_rd_atomic = reads_in_;
  receiving->attributes.min_rnr_timer = not_ready_delay_code;
  modify(receiving->attributes, receiving->mask & allowed);

  auto sending = transition_to(IBV_QPS_RTS, id);
  if (!sending) return false;
  reads_out_ = std::min(reads_out_, sending->attributes.max_rd_atomic);
  sending->attributes.max_rd_atomic = reads_out_;
  modify(sending->attributes, sending->mask & allowed);
  return true;
}

ibv_qp_attr ConnectedPair::query(int mask) const noexcept {
  ibv_qp_attr attributes{};
  attributes.max_rd_atomic = reads_out_;
  ibv_qp_init_attr initial{};
  ibv_query_qp(pair(), &attributes, mask, &initial);
  return attributes;
}

void ConnectedPair::established(Bytes private_data) noexcept {
  const Device& device = adapter().device();
  if (device.is_iwarp() && !accepted_) {
    // Drivers disagree on which depth is which in the event. Soft-iWARP swaps them here as well.
    const ibv_qp_attr agreed = query(IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC);
    reads_out_ = std::min(
        reads_out_, device.is_soft_iwarp() ? agreed.max_dest_rd_atomic : agreed.max_rd_atomic);
    if (const auto data = decode_reply_refusing_reads(private_data)) {
      private_data = *data;
      reads_out_ = 0;
    }
  }
  if (reads_out_ == 0) requests().refuse_reads(DAT_DTO_ERR_REMOTE_RESPONDER);
  established_ = true;
  host().established(handshake_.local_port(), private_data);
  report_completions();
  if (device.is_soft_iwarp()) empty_write_timer_.start(empty_write_delays.front());
  if (!device.is_soft_iwarp() || !accepted_) requests().start();
}

void ConnectedPair::first_message_arrived() noexcept { requests().start(); }

void ConnectedPair::prompt_peer() noexcept {
  requests().post_empty_write();
  requests().start();
  if (++empty_writes_ < empty_write_delays.size())
    empty_write_timer_.start(empty_write_delays[empty_writes_]);
}

void ConnectedPair::ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept {
  const bool iwarp = adapter().device().is_iwarp();
  if (outcome == Outcome::disconnected) {
    // Only a connected peer disconnects, so its ready-to-use message must have been lost.
    if (accepted_ && !established_ && !iwarp) established({});
    process_pending();
    // A peer whose request failed here disconnects next. Not every device raises an event for such
    // a failure, so the queue pair's state is the only way to tell it from an orderly end.
    if (!iwarp && query(IBV_QP_STATE).qp_state == IBV_QPS_ERR) {
      host().ended(Outcome::broken, "the device refused a request from the peer");
      return;
    }
  }
  host().ended(outcome, cause, reject_data);
}

}  // namespace dapl::verbs
