#pragma once

#include <list>
#include <memory>
#include <vector>

#include "providers/verbs/handshake.hpp"
#include "providers/verbs/queue_pair.hpp"

namespace dapl::verbs {

/// An unreliable datagram queue pair. It meets each peer in an ordinary handshake, which gives both
/// sides the path and is then dropped.
class DatagramPair final : public QueuePair {
 public:
  DatagramPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec);
  ~DatagramPair() override;

  void connect(const ConnectSpec& spec) override;
  void accept(Request& request, Bytes private_data) override;
  void post_request(const Work& work) noexcept override;
  bool forget_peer(void* route) noexcept override;

 private:
  class Introduction;

  DatagramDestination destination_of(Sequence datagram) const noexcept override;
  template <class Start>
  void introduce(const Address& peer, Start start);

  std::uint32_t q_key_;
  /// The address handle of each request, by its Sequence: the device reads one when it sends, which
  /// may be after the consumer has freed it.
  std::vector<std::shared_ptr<ibv_ah>> handles_in_use_;
  std::list<Introduction> introductions_;
};

}  // namespace dapl::verbs
