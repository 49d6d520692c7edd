// The shm provider: processes of one user on one host. doc/shm.md describes the protocol.
#pragma once

#include "providers/shm/scheduler.hpp"
#include "providers/soft/transport.hpp"

namespace dapl::shm {

class Transport final : public soft::Transport {
 public:
  Transport(TransportHost& host, const Instance& /*instance*/)
      : Transport(host, std::make_shared<soft::Keys>()) {}
  Transport(TransportHost& host, std::shared_ptr<soft::Keys> keys);
  /// Another worker of the same IA.
  Transport(TransportHost& host, const Transport& first);
  ~Transport() override { std::erase(*schedulers_, &scheduler_); }

  Capabilities capabilities() const override;

  std::unique_ptr<dapl::Region> create_region(const RegionSpec& spec) override;
  std::unique_ptr<dapl::Region> create_window(dapl::Region& parent, const RegionSpec& spec,
                                              dapl::Connection* only_for) override;
  std::unique_ptr<dapl::Listener> listen(ListenerHost& host,
                                         std::optional<Qualifier> qualifier) override;
  std::unique_ptr<dapl::Connection> create_connection(ConnectionHost& host,
                                                      const ConnectionSpec& spec) override;

  std::unique_ptr<dapl::Transport> create_worker(TransportHost& host) override {
    return std::make_unique<Transport>(host, *this);
  }

  bool poll() noexcept override { return scheduler_.poll(); }
  void set_armed(bool armed) noexcept override { scheduler_.set_armed(armed); }
  /// Has nothing to wait for: a completed send is in memory that the peer has mapped.
  void linger(Deadline /*deadline*/) noexcept override { scheduler_.prepare_for_exit(); }

  Reactor& reactor() noexcept { return host_.reactor(); }
  Scheduler& scheduler() noexcept { return scheduler_; }
  bool copies_directly() const noexcept { return copies_directly_; }

 private:
  TransportHost& host_;
  bool copies_directly_;
  Scheduler scheduler_;
  /// Those of all the IA's workers.
  std::shared_ptr<std::vector<Scheduler*>> schedulers_;
};

}  // namespace dapl::shm
