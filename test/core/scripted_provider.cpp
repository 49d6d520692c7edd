#include "test/core/scripted_provider.hpp"

#include <sys/eventfd.h>

#include <atomic>
#include <future>

#include "providers/soft/transport.hpp"

namespace scripted {
namespace {

Stage stage;
int cue = -1;
std::atomic<bool> always_busy;
std::atomic<std::packaged_task<void(const Stage&)>*> next_report;

struct Request final : dapl::Request {
  void reject(dapl::Bytes /*data*/) noexcept override {}
};

struct Listener final : dapl::Listener {
  dapl::Qualifier qualifier() const noexcept override { return 5000; }
};

struct SharedQueue final : dapl::SharedQueue {
  void post(std::uint32_t /*slot*/, const dapl::Work& /*work*/) override {}
  void resize(std::uint32_t /*depth*/) override {}
};

/// Every window gets the same key, as when a card reuses that of a connection which has ended.
struct Window final : dapl::Region {
  Window() { set_keys(window_key, window_key); }
};

struct Connection final : dapl::soft::Connection {
  Connection(dapl::soft::Keys& keys, const dapl::Zone& zone) : dapl::soft::Connection(keys, zone) {}
  ~Connection() override { stage.endpoint = nullptr; }

  void connect(const dapl::ConnectSpec& /*spec*/) override {}
  void accept(dapl::Request& /*request*/, dapl::Bytes /*data*/) override {}
  void post_request(const dapl::Work& /*work*/) noexcept override {}
};

class Transport final : public dapl::soft::Transport {
 public:
  Transport(dapl::TransportHost& host, const dapl::Instance& /*instance*/)
      : cue_(dapl::Descriptor::open([] { return eventfd(0, EFD_CLOEXEC); })),
        watch_(host.reactor(), [](std::uint32_t) {
          eventfd_t count = 0;
          eventfd_read(cue, &count);
          auto report = std::move(*next_report);
          report(stage);
        }) {
    stage = {&host};
    cue = cue_.get();
    watch_.start(cue, EPOLLIN);
  }

  dapl::Capabilities capabilities() const override {
    auto result = dapl::soft::capabilities("scripted", "none", dapl::Address::loopback());
    result.max_zones = 3;
    result.shared_queues_across_zones = false;
    return result;
  }

  bool poll() noexcept override { return always_busy; }

  std::unique_ptr<dapl::Region> create_window(dapl::Region& /*parent*/,
                                              const dapl::RegionSpec& /*spec*/,
                                              dapl::Connection* /*only_for*/) override {
    return std::make_unique<Window>();
  }

  std::unique_ptr<dapl::SharedQueue> create_shared_queue(dapl::Zone& /*zone*/,
                                                         std::uint32_t /*depth*/,
                                                         std::uint32_t /*segments*/) override {
    auto queue = std::make_unique<SharedQueue>();
    stage.shared_queue = queue.get();
    return queue;
  }

  std::unique_ptr<dapl::Listener> listen(dapl::ListenerHost& host,
                                         std::optional<dapl::Qualifier> /*wanted*/) override {
    stage.listener = &host;
    return std::make_unique<Listener>();
  }

  std::unique_ptr<dapl::Connection> create_connection(dapl::ConnectionHost& host,
                                                      const dapl::ConnectionSpec& spec) override {
    stage.endpoint = &host;
    return std::make_unique<Connection>(keys(), spec.zone);
  }

 private:
  dapl::Descriptor cue_;
  dapl::Watch watch_;
};

/// Has workers, and datagram endpoints whose every connect finds its peer at once.
class Introducer final : public dapl::soft::Transport {
 public:
  Introducer(dapl::TransportHost& /*host*/, const dapl::Instance& /*instance*/) {}
  explicit Introducer(std::shared_ptr<dapl::soft::Keys> keys) : Transport(std::move(keys)) {}

  dapl::Capabilities capabilities() const override {
    auto result = dapl::soft::capabilities("scripted", "none", dapl::Address::loopback());
    result.datagrams = true;
    return result;
  }

  bool poll() noexcept override { return false; }

  std::unique_ptr<dapl::Transport> create_worker(dapl::TransportHost& /*host*/) override {
    return std::make_unique<Introducer>(shared_keys());
  }

  std::unique_ptr<dapl::Listener> listen(dapl::ListenerHost& /*host*/,
                                         std::optional<dapl::Qualifier> /*wanted*/) override {
    return std::make_unique<Listener>();
  }

  std::unique_ptr<dapl::Connection> create_connection(dapl::ConnectionHost& host,
                                                      const dapl::ConnectionSpec& spec) override {
    return std::make_unique<Datagrams>(host, keys(), spec.zone);
  }

 private:
  class Datagrams final : public dapl::soft::Connection {
   public:
    Datagrams(dapl::ConnectionHost& host, dapl::soft::Keys& keys, const dapl::Zone& zone)
        : Connection(keys, zone), host_(host) {}

    void connect(const dapl::ConnectSpec& spec) override { host_.peer_found({spec.address}, {}); }
    void accept(dapl::Request& /*request*/, dapl::Bytes /*data*/) override {}
    void post_request(const dapl::Work& /*work*/) noexcept override {}

   private:
    dapl::ConnectionHost& host_;
  };
};

}  // namespace

void play(const std::function<void(const Stage&)>& report) {
  std::packaged_task<void(const Stage&)> task(report);
  const std::future<void> played = task.get_future();
  next_report = &task;
  eventfd_write(cue, 1);
  played.wait();
}

void set_busy(bool busy) { always_busy = busy; }

void ring() {
  play([](const Stage& now) {
    now.listener->request_arrived(std::make_unique<Request>(), {dapl::Address::loopback()});
  });
}

}  // namespace scripted

extern "C" DAPPLE_EXPORT void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* data) {
  const bool from_the_future = std::string_view(data) == "next-version";
  const auto make = std::string_view(data) == "introducer"
                        ? dapl::make_transport<scripted::Introducer>
                        : dapl::make_transport<scripted::Transport>;
  dapl::add_provider(dapl::transport_interface_version + (from_the_future ? 1 : 0), make, info,
                     data);
}

extern "C" DAPPLE_EXPORT void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  dapl::remove_provider(info);
}
