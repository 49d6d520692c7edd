// An endpoint, and what has become of the work posted on it.
#pragma once

#include <optional>

#include "kdapltest/events.hpp"

namespace kdapltest {

/// An endpoint with the default attributes, which reports everything to `events`.
Handle create_ep(const Adapter& adapter, const Events& events);

/// What an endpoint must have room for.
struct EndpointSizes {
  uint32_t receives = 1;
  uint32_t requests = 1;
  uint32_t message_segments = 1;
  uint32_t rdma_segments = 1;

  void make_room_for(const Operation& operation);
  /// The most events that such an endpoint can have queued.
  [[nodiscard]] size_t events() const;
};

/// Whom a client connects to.
struct Destination {
  sockaddr_storage address{};
  DAT_CONN_QUAL qualifier = 0;
  Qos qos = Qos::best_effort;
};

/// Nothing here blocks. established, has_received, has_completed and idle throw the first failure
/// once they can no longer become true. Buffers must outlive the endpoint that they are posted on.
class Endpoint final : public EndpointObserver {
 public:
  Endpoint(const Adapter& adapter, Events& events, const EndpointSizes& sizes);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  [[nodiscard]] DAT_EP_HANDLE ep() const { return ep_.get(); }

  void connect(Destination destination, std::chrono::seconds timeout,
               std::string private_data = {});
  void disconnect();

  /// The message must fill the buffer exactly.
  void post_receive(Buffer& buffer);
  void post_send(Buffer& buffer);
  void post(Transfer transfer, Buffer& buffer, const wire::Key& remote);
  /// Posts an RDMA read of no bytes, which completes only once the writes before it have arrived.
  /// A write's own completion does not mean that on an iWARP device. `empty` has no bytes.
  void post_flush(Buffer& empty, const wire::Key& remote) {
    post(Transfer::rdma_read, empty, remote);
  }

  [[nodiscard]] uint64_t posted_requests() const { return posted_requests_; }
  /// Each atomic operation, of either kind, adds one to the remote word, which starts at zero.
  [[nodiscard]] uint64_t posted_atomics() const { return posted_atomics_; }

  [[nodiscard]] bool established() const;
  [[nodiscard]] bool has_received(uint64_t messages) const { return reached(receives_, messages); }
  [[nodiscard]] bool has_completed(uint64_t requests) const { return reached(requests_, requests); }
  /// Whether every request so far has completed.
  [[nodiscard]] bool idle() const { return has_completed(posted_requests_); }
  [[nodiscard]] bool ended() const { return ended_; }

  void on_completion(const DAT_DTO_COMPLETION_EVENT_DATA& completion) override;
  void on_connection(DAT_EVENT_NUMBER event, const DAT_CONNECTION_EVENT_DATA& data) override;

 private:
  struct Queue {
    uint64_t succeeded = 0;
    bool failed = false;
  };

  [[nodiscard]] bool reached(const Queue& queue, uint64_t count) const;
  void record_failure(Failure failure);

  Handle ep_;
  Queue receives_;
  Queue requests_;
  uint64_t posted_requests_ = 0;
  uint64_t posted_atomics_ = 0;
  const char* opening_call_ = "dat_cr_accept";
  bool established_ = false;
  bool ended_ = false;
  std::optional<Failure> first_cause_;
};

}  // namespace kdapltest
