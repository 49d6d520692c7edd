// The life of a queue pair: its size, its completions, its failure and its end.
#pragma once

#include <string_view>
#include <vector>

#include "dapl/provider/connection.hpp"
#include "providers/verbs/adapter.hpp"
#include "providers/verbs/completions.hpp"
#include "providers/verbs/memory.hpp"
#include "providers/verbs/receive_queue.hpp"
#include "providers/verbs/send_queue.hpp"

namespace dapl::verbs {

/// What connected and datagram queue pairs have in common.
class QueuePair : public Connection, protected QueueOwner {
 public:
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair() override;

  void post_request(const Work& work) noexcept override { requests_.post(work); }
  void post_receive(const Work& work) noexcept final { receives_.post(work); }
  void deliver_arrived() noexcept final { process_pending(); }

  void complete(const ibv_wc& completion) noexcept;
  /// One of the receives that have completed was solicited.
  void solicit() noexcept;
  /// An asynchronous event says that the queue pair has failed.
  void device_error(std::string_view cause) noexcept;
  void adopt(Window& window) noexcept { windows_.push_back(window); }

 protected:
  /// Leaves the queue pair in the INIT state, with nothing posted. Throws Error.
  QueuePair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec);

  Adapter& adapter() const noexcept { return adapter_; }
  ConnectionHost& host() const noexcept { return host_; }
  ibv_qp* pair() const noexcept { return pair_.get(); }
  SendQueue& requests() noexcept { return requests_; }
  ReceiveQueue& receives() noexcept { return receives_; }
  std::uint8_t port() const noexcept { return port_; }
  // These two throw Error.
  void modify(ibv_qp_attr attributes, int mask);
  /// Only in the INIT state.
  void move_to_port(std::uint8_t port, std::uint16_t partition);

  /// Starts reporting completions. Those that arrive during the handshake are held back until this
  /// call, because the core must be told first that the connection is established.
  void report_completions() noexcept;
  /// Reports the completions and asynchronous events that the device has produced so far.
  void process_pending() noexcept;
  /// Posts nothing more, reports what has completed and destroys the queue pair.
  void close() noexcept;
  /// As close(), but leaves the destroying to `connect`.
  void close_into(AbandonedConnect& connect) noexcept;

  /// A message has arrived while requests() had not been started.
  virtual void first_message_arrived() noexcept {}

 private:
  Counted<ibv_qp> create(const ConnectionSpec& spec);
  void hold_back(const ibv_wc& completion) noexcept;
  void flushed() noexcept final;
  bool enter_error_state() noexcept;
  void await_last_wqe() noexcept;
  /// Polls until all the work on the device has completed; false if that takes too long.
  bool await_flush() noexcept;
  void share_with(AbandonedConnect& connect) noexcept;

  Adapter& adapter_;
  ConnectionHost& host_;
  const Zone& zone_;
  SharedReceives* shared_;
  std::uint8_t port_;
  std::uint16_t partition_;
  ibv_qp_cap size_;
  Completions::CqReservation cq_;
  AsyncEvents::Recipient events_;
  Counted<ibv_qp> pair_;
  SendQueue requests_;
  ReceiveQueue receives_;
  WindowList windows_;

  bool reached_rtr_ = false, reporting_ = false, closing_ = false;
  bool solicited_early_ = false;
  std::vector<ibv_wc> held_back_;
  Timer flush_timer_;
};

}  // namespace dapl::verbs
