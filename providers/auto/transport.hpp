// The auto provider: shm and tcp under one IA, with one set of keys. It only picks between them.
// Each connection is that of shm or tcp itself, so a post costs what it does there.
#pragma once

#include <optional>

#include "providers/shm/transport.hpp"
#include "providers/tcp/transport.hpp"

namespace dapl::automatic {

class Transport final : public dapl::Transport {
 public:
  Transport(TransportHost& host, const Instance& instance);
  /// Another worker of the same IA.
  Transport(TransportHost& host, const Transport& first);

  Capabilities capabilities() const override;

  std::unique_ptr<Region> create_region(const RegionSpec& spec) override {
    return memory().create_region(spec);
  }
  std::unique_ptr<Region> create_window(Region& parent, const RegionSpec& spec,
                                        Connection* only_for) override {
    return memory().create_window(parent, spec, only_for);
  }
  std::unique_ptr<Listener> listen(ListenerHost& host, std::optional<Qualifier> qualifier) override;
  std::unique_ptr<Connection> create_connection(ConnectionHost& host,
                                                const ConnectionSpec& spec) override;
  std::unique_ptr<dapl::Transport> create_worker(TransportHost& host) override {
    return std::make_unique<Transport>(host, *this);
  }

  bool poll() noexcept override;
  void set_armed(bool armed) noexcept override;
  void linger(Deadline deadline) noexcept override;

 private:
  /// A region of shm's does all that one of tcp's does, and keeps track of the peers' copies too.
  dapl::Transport& memory() noexcept { return shm_ ? static_cast<dapl::Transport&>(*shm_) : tcp_; }
  /// Runs a step of shm's. If a sandbox or a limit forbids it, tcp has to do alone.
  template <class Step>
  void try_shm(Step step);
  bool poll_tcp() noexcept;

  TransportHost& host_;
  tcp::Transport tcp_;
  std::optional<shm::Transport> shm_;
  /// For how many more polls tcp gets the system calls that it would get alone.
  std::uint32_t eager_polls_ = 0;
  std::uint32_t polls_since_turn_ = 0;
};

}  // namespace dapl::automatic
