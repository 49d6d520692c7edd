#include "providers/verbs/connection.hpp"

#include <algorithm>
#include <array>

namespace dapl::verbs {
namespace {

using namespace std::chrono_literals;

/// Soft-iWARP has no ready-to-receive message, which causes two races. Data that closely follows
/// the MPA reply aborts the connecting side's set-up, so the accepting side sends nothing until a
/// message has arrived or the first of these delays has passed. And the driver overlooks data that
/// arrives while it takes over the socket, until more comes, so an empty write follows each delay.
constexpr std::array empty_write_delays{100ms, 900ms, 4000ms};

}  // namespace

ConnectedPair::ConnectedPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec)
    : QueuePair(adapter, host, spec),
      service_(spec.service),
      reads_in_(service_ == Service::reliable ? spec.reads_in : 0),
      reads_out_(service_ == Service::reliable ? spec.reads_out : 0),
      empty_write_timer_(adapter.host().reactor(), [this] { prompt_peer(); }),
      handshake_(adapter.manager().create_handshake(*this)) {}

ConnectedPair::~ConnectedPair() {
  if (auto abandoned = handshake_->release_queue_pair()) {
    close_into(*abandoned);
    dispose_of(*std::move(abandoned));
  } else {
    close();
  }
}

Offer ConnectedPair::offer(Bytes private_data) const noexcept {
  return {service_, *pair(), private_data, reads_in_, reads_out_};
}

void ConnectedPair::connect(const ConnectSpec& spec) {
  receives().start();
  handshake_->connect(spec.address, spec.qualifier, offer(spec.private_data));
}

void ConnectedPair::accept(Request& request, Bytes private_data) {
  receives().start();
  auto& asked = static_cast<ConnectRequest&>(request);
  reads_in_ = std::min(reads_in_, asked.depths().reads_out.value_or(reads_in_));
  limit_reads_out(asked.depths().reads_in.value_or(reads_out_));
  accepted_ = true;
  handshake_->accept(asked, offer(private_data));
}

void ConnectedPair::limit_reads_out(std::uint8_t depth) noexcept {
  reads_out_ = std::min(reads_out_, depth);
}

void ConnectedPair::prepare(const Path& path) {
  move_to_port(path.address.port_num, path.partition);
  const Settings& settings = adapter().device().settings();
  const bool reliable = service_ == Service::reliable;
  modify({.qp_state = IBV_QPS_RTR,
          .path_mtu = path.mtu,
          .rq_psn = path.receive_psn,
          .dest_qp_num = path.remote_queue_number,
          .ah_attr = path.address,
          .max_dest_rd_atomic = reads_in_,
          .min_rnr_timer = static_cast<std::uint8_t>(settings.rnr_timer)},
         IBV_QP_STATE | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV |
             (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
  modify(
      {.qp_state = IBV_QPS_RTS,
       .sq_psn = path.send_psn,
       .max_rd_atomic = reads_out_,
       .timeout = path.ack_timer,
       .retry_cnt = static_cast<std::uint8_t>(settings.ack_retries),
       .rnr_retry = static_cast<std::uint8_t>(settings.rnr_retries)},
      IBV_QP_STATE | IBV_QP_SQ_PSN |
          (reliable ? IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY
                    : 0));
}

bool ConnectedPair::is_in_error_state() const noexcept {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  return ibv_query_qp(pair(), &attributes, IBV_QP_STATE, &initial) == 0 &&
         attributes.qp_state == IBV_QPS_ERR;
}

void ConnectedPair::established(Bytes private_data) noexcept {
  if (reads_out_ == 0) requests().refuse_reads(DAT_DTO_ERR_REMOTE_RESPONDER);
  established_ = true;
  host().established(handshake_->local_port(), private_data);
  report_completions();
  const bool may_race = adapter().device().quirks().lacks_ready_to_receive;
  if (may_race) empty_write_timer_.start(empty_write_delays.front());
  if (!may_race || !accepted_) requests().start();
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
    if (!iwarp && is_in_error_state()) {
      host().ended(Outcome::broken, "the device refused a request from the peer");
      return;
    }
  }
  host().ended(outcome, cause, reject_data);
}

}  // namespace dapl::verbs
