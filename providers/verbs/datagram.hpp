#pragma once

#include <list>
#include <unordered_map>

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
  bool forget_peer(void* route) noexcept override;

 private:
  class Introduction;

  struct Route {
    Counted<ibv_ah> handle;
    /// Set once the consumer has freed it: requests before this may still use it.
    std::optional<Sequence> needed_until;
  };

  ibv_ah* route_for(Sequence datagram) const noexcept override;
  template <class Start>
  void introduce(const Address& peer, Start start);

  std::unordered_map<void*, Route> routes_;
  bool has_forgotten_ = false;
  std::list<Introduction> introductions_;
};

}  // namespace dapl::verbs
