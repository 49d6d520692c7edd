// Carries an endpoint's work to a queue pair, and its completions back. Work that the device has no
// room for waits where it is, in the endpoint's own queues.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/adapter.hpp"
#include "providers/verbs/completions.hpp"
#include "providers/verbs/memory.hpp"

namespace dapl::verbs {

inline ibv_sge* as_verbs(const Segment* segments) noexcept {
  static_assert(sizeof(Segment) == sizeof(ibv_sge) &&
                offsetof(Segment, length) == offsetof(ibv_sge, length) &&
                offsetof(Segment, key) == offsetof(ibv_sge, lkey));
  return reinterpret_cast<ibv_sge*>(const_cast<Segment*>(segments));
}

/// The Q_Key of every datagram: the one that librdmacm uses.
inline constexpr std::uint32_t datagram_key = RDMA_UDP_QKEY;

/// What both kinds of Connection have in common.
class QueuePair : public Connection {
 public:
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair() override;

  void post_request(const Work& work) noexcept final;
  void post_receive(const Work& work) noexcept final;

  void complete(const ibv_wc& completion) noexcept;
  /// One of the receives that have completed was solicited.
  void solicit() noexcept;
  /// An asynchronous event says that it has failed.
  void device_error(std::string_view cause) noexcept;
  void adopt(Window& window) noexcept { windows_.push_back(window); }

 protected:
  /// Leaves the queue pair in the INIT state, with the host's receives posted. Throws Error.
  QueuePair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec);

  Adapter& adapter() const noexcept { return adapter_; }
  ConnectionHost& host() const noexcept { return host_; }
  ibv_qp* pair() const noexcept { return pair_.get(); }
  void modify(ibv_qp_attr attributes, int mask);

  /// Completions that beat the handshake wait for this, because the host must hear of that first.
  void report_completions() noexcept;
  /// Requests wait for this.
  void start_requests() noexcept;
  /// Reads and atomics will fail with this status, which a device might leave hanging.
  void refuse_reads(Status status) noexcept { read_status_ = status; }
  /// Sends an RDMA write of no bytes, which neither consumer sees, if requests have gone before.
  void nudge() noexcept;
  /// Reports what the device has finished or complained of so far.
  void catch_up() noexcept;
  /// Posts nothing more, reports what has completed and destroys the queue pair.
  void close() noexcept;

  /// Null if the consumer made it up.
  virtual ibv_ah* route_for(const Work& /*datagram*/) const noexcept { return nullptr; }
  /// A message has come before report_completions() or start_requests().
  virtual void heard_from_peer() noexcept {}

 private:
  /// How much of the next request is on the device.
  struct Progress {
    std::uint32_t bytes = 0;
    std::uint32_t segment = 0;
    std::uint32_t offset = 0;  // in that segment
  };

  void create(const ConnectionSpec& spec);
  void pump_requests() noexcept;
  Status post_next(const Work& work) noexcept;
  Status post_piece(const Work& work, ibv_send_wr& request, std::uint32_t max_segments) noexcept;
  bool submit(ibv_send_wr& request) noexcept;
  int submit_receive(const Work& work) noexcept;

  void complete_request(WorkId id, ibv_wc_status status) noexcept;
  void complete_receive(WorkId id, const ibv_wc& completion) noexcept;
  void hold_back(const ibv_wc& completion) noexcept;
  void fail_request(Status status) noexcept;
  void flushed() noexcept;

  Adapter& adapter_;
  ConnectionHost& host_;
  SharedReceives* shared_;
  ibv_qp_cap size_;
  Completions::Seat seat_;
  Counted<ibv_qp> pair_;
  WindowList windows_;

  /// Free entries of the device's queues.
  std::uint32_t send_room_ = 0, receive_room_ = 0;
  /// The first of the host's requests, and of its receives, that is not wholly on the device.
  Sequence next_request_, next_receive_;
  /// Before this, all but reads have finished: Soft-iWARP lets others overtake a read.
  Sequence finished_;
  Sequence first_request_;
  Progress progress_;
  std::uint32_t max_length_;
  Status read_status_ = DAT_DTO_SUCCESS;
  bool sending_ = false, reporting_ = false, closing_ = false;
  /// A completion has failed, so later ones of that queue are left to the core to flush.
  bool requests_failed_ = false, receives_failed_ = false;
  /// The device would not take a post, so later ones must not overtake it.
  bool post_refused_ = false, receive_refused_ = false;
  bool solicited_early_ = false;
  std::vector<ibv_wc> held_back_;
  Timer verdict_;
};

}  // namespace dapl::verbs
