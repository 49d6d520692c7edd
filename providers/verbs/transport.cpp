// The verbs provider: InfiniBand, RoCE and iWARP devices, through libibverbs.
#include "dapl/provider/plugin.hpp"
#include "providers/verbs/adapter.hpp"
#include "providers/verbs/connection.hpp"
#include "providers/verbs/datagram.hpp"
#include "providers/verbs/memory.hpp"
#include "providers/verbs/shared_queue.hpp"

namespace dapl::verbs {
namespace {

class VerbsTransport final : public Transport {
 public:
  VerbsTransport(TransportHost& host, const Instance& instance)
      : adapter_(host, locate(instance)) {}
  VerbsTransport(TransportHost& host, Adapter& first) : adapter_(host, first) {}

  Capabilities capabilities() const override { return adapter_.capabilities(); }
  DeviceUsage usage() const override { return adapter_.device().usage(); }

  std::unique_ptr<Zone> create_zone() override {
    return std::make_unique<ProtectionDomain>(adapter_.device());
  }

  std::unique_ptr<Region> create_region(const RegionSpec& spec) override {
    return std::make_unique<Registration>(adapter_, spec);
  }

  std::unique_ptr<Region> create_window(Region& /*parent*/, const RegionSpec& spec,
                                        Connection* only_for) override {
    if (only_for == nullptr) return create_region(spec);
    auto window = std::make_unique<Window>(adapter_.device(), spec);
    static_cast<QueuePair*>(only_for)->adopt(*window);
    return window;
  }

  std::unique_ptr<SharedQueue> create_shared_queue(Zone& zone, std::uint32_t depth,
                                                   std::uint32_t segments) override {
    return std::make_unique<SharedReceives>(adapter_.device(), adapter_.host(), zone, depth,
                                            segments);
  }

  std::unique_ptr<Listener> listen(ListenerHost& host,
                                   std::optional<Qualifier> qualifier) override {
    return adapter_.manager().listen(host, qualifier);
  }

  std::unique_ptr<Connection> create_connection(ConnectionHost& host,
                                                const ConnectionSpec& spec) override {
    if (spec.service == Service::datagram) {
      return std::make_unique<DatagramPair>(adapter_, host, spec);
    }
    return std::make_unique<ConnectedPair>(adapter_, host, spec);
  }

  std::unique_ptr<Connection> reserve_connection(ConnectionHost& host,
                                                 const ConnectionSpec& spec) override {
    // A datagram pair takes messages from the moment that it is made.
    return spec.service == Service::datagram ? nullptr : create_connection(host, spec);
  }

  std::unique_ptr<Transport> create_worker(TransportHost& host) override {
    return std::make_unique<VerbsTransport>(host, adapter_);
  }

  bool poll() noexcept override { return adapter_.completions().poll(); }
  void set_armed(bool armed) noexcept override { adapter_.completions().set_armed(armed); }

 private:
  Adapter adapter_;
};

}  // namespace
}  // namespace dapl::verbs

DAPL_PROVIDER(dapl::verbs::VerbsTransport)
