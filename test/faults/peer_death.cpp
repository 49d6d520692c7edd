// Promises 1 and 6: peers that die or stop, at any point.
#include <dat2/dapple.h>

#include <csignal>
#include <cstdio>

#include "test/faults/census.hpp"
#include "test/faults/nursery.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

/// A server with visitors that come to grief, and one connection that must not notice.
class Survivor {
 public:
  Survivor(const std::string& adapter, std::uint64_t seed)
      : spare_connects_(is_soft_iwarp(adapter)),
        nursery_(adapter),
        bystander_process_([&](const Channel& parent) { serve(adapter, parent); }),
        adapter_(adapter),
        dice_(seed),
        node_(adapter_, dice_.next()),
        bystander_(node_.dial(bystander_process_.channel().receive<Address>(), {})) {
    node_.run_until([this] { return bystander_->idle(); });
  }

  /// Serves a visitor until the signal has struck it.
  void receive_visitor(int signal) {
    node_.extend(*bystander_, 8);
    nursery_.start({.server = node_.address(),
                    .seed = dice_.next(),
                    .call_back = network_is_private() && !spare_connects_ && dice_.one_in(2),
                    .signal = signal,
                    .fuse_events = dice_.one_in(4) ? 0 : dice_.below(60),
                    .fuse_microseconds = dice_.size(in_guest() ? 20000 : 2000)});
    node_.run_until([this] { return nursery_.struck(); });
    carry_on();
  }

  /// Kills a stopped visitor, perhaps after seeing it get on with its work.
  void finish_visitor() {
    if (!spare_connects_ && dice_.one_in(2)) {
      nursery_.resume();
      const std::uint64_t before = node_.tally().established;
      node_.run_until([&] { return node_.tally().established > before; });
    }
    nursery_.kill();
    node_.run_until([this] { return nursery_.struck(); });
  }

  /// Sees every visitor's connection end, and nothing of them remain.
  void settle() {
    node_.run_until([this] {
      DAPPLE_USAGE usage{};
      must(dapple_ia_usage(adapter_.ia(), &usage));
      return node_.open_sessions() == 1 && usage.connections.live == 1 &&
             usage.connection_requests.live == 0;
    });
    carry_on();
    const Node::Tally& tally = node_.tally();
    std::printf("%ju sessions, %ju established; %ju operations done, %ju failed or flushed\n",
                tally.sessions, tally.established, tally.succeeded, tally.failed);
    EXPECT_GT(tally.established, 1U);
  }

 private:
  void carry_on() {
    node_.extend(*bystander_, 4);
    node_.run_until([this] { return bystander_->idle() || bystander_->end; });
    if (bystander_->end) throw Failure("the bystander's connection ended");
  }

  /// No process may die while a connect to it or from it is under way.
  bool spare_connects_;
  Nursery nursery_;
  Child bystander_process_;
  Adapter adapter_;
  Dice dice_;
  Node node_;
  std::shared_ptr<Session> bystander_;
};

class PeerDeath : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, PeerDeath, every_adapter(), adapter_label);

constexpr Rounds visitors{.quick = 25, .quick_guest = 4, .full = 1000, .full_guest = 50};

TEST_P(PeerDeath, KilledAtRandomPoints) {
  Survivor survivor(name(), run_seed());
  const Census before;
  for (unsigned round = 0; round < visitors.count(); ++round) survivor.receive_visitor(SIGKILL);
  survivor.settle();
  before.must_be_unchanged();
}

TEST_P(PeerDeath, StoppedAtRandomPoints) {
  Survivor survivor(name(), run_seed());
  const Census before;
  for (unsigned round = 0; round < visitors.count(); ++round) {
    survivor.receive_visitor(SIGSTOP);
    survivor.finish_visitor();
  }
  survivor.settle();
  before.must_be_unchanged();
}

}  // namespace
}  // namespace faults
