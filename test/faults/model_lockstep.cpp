// Two processes with several connections between them, whose receives come late, slowly or never.
// Both draw the same random moves and keep the same model; each makes and checks its own side's.
#include <map>

#include "test/faults/dice.hpp"
#include "test/faults/model_endings.hpp"
#include "test/faults/setting.hpp"
#include "test/support/child.hpp"

namespace faults {
namespace {

constexpr unsigned connection_count = 3;
constexpr std::size_t max_waiting = 6;
constexpr unsigned max_message = 2000;
constexpr unsigned max_rdma = 200000;

class Player {
 public:
  Player(const std::string& adapter, std::uint64_t seed, unsigned side, const Channel& other)
      : dice_(seed), side_(side), other_(other), adapter_(adapter) {
    peer_ = swap(listener_.address);
    peer_window_ = swap(window_.remote());
    for (Link& link : links_) {
      link.real = adapter_.endpoint();
      link.inbox = adapter_.buffer((max_waiting + 1) * max_message);
      reconnect(link);
    }
  }

  void step() {
    Link& link = links_[dice_.below(connection_count)];
    move(link, dice_.below(2));
    // The messages of a peer that has gone wait only so long, so they are dealt with at once.
    for (const unsigned side : {0U, 1U}) {
      while (link.ends[1 - side].gone() && !link.ends[side].gone()) {
        dice_.one_in(4) ? disconnect(link, side) : receive(link, side, max_message);
      }
    }
    if (link.ends[0].gone() && link.ends[1].gone()) reconnect(link);
  }

  [[nodiscard]] unsigned late_deliveries() const { return late_deliveries_; }
  [[nodiscard]] unsigned pending_disconnects() const { return pending_disconnects_; }

 private:
  struct Link : model::Connection {
    Endpoint real;
    Buffer inbox;
    unsigned receives_posted = 0;
    std::map<std::uint64_t, Buffer> posted;
  };

  template <class T>
  T swap(const T& mine) {
    other_.send(mine);
    return other_.receive<T>();
  }

  void move(Link& link, unsigned side) {
    const model::Party& end = link.ends[side];
    const model::Party& peer = link.ends[1 - side];
    const unsigned roll = dice_.below(100);
    if (roll < 8) {
      disconnect(link, side);
    } else if (roll < 45) {
      // A closing end may already have given up the messages that are waiting.
      if (end.receives.size() == max_waiting || (end.closing() && !end.unmatched.empty())) return;
      receive(link, side, dice_.one_in(12) ? dice_.size(max_message) : max_message);
    } else if (!end.connected() || !peer.connected()) {
      return;
    } else if (roll < 85) {
      if (peer.unmatched.size() < max_waiting) send(link, side);
    } else if (peer.unmatched.empty()) {
      write_and_read_back(link, side);
    }
  }

  void send(Link& link, unsigned side) {
    const model::Piece message{++numbers_, dice_.size(max_message)};
    const std::deque<model::Piece>& receives = link.ends[1 - side].receives;
    const bool refused = !receives.empty() && receives.front().length < message.length;
    link.ends[1 - side].unmatched.push_back(message);
    if (side == side_) {
      const Buffer from = outbox_.slice(0, message.length);
      from.fill(message.number);
      link.real.send(from);
      require(next_completion(link.real.request_evd).status == DAT_DTO_SUCCESS || refused,
              "a send failed");
    }
    check(link);
  }

  void receive(Link& link, unsigned side, std::size_t length) {
    const model::Piece receive{++numbers_, length};
    link.ends[side].receives.push_back(receive);
    if (!link.ends[side].unmatched.empty()) ++late_deliveries_;
    if (side == side_) {
      const std::size_t slot = link.receives_posted++ % (max_waiting + 1);
      link.real.recv(link.posted[receive.number] = link.inbox.slice(slot * max_message, length),
                     receive.number);
    }
    check(link);
  }

  /// Messages that wait at this side must not hold up the answers.
  void write_and_read_back(Link& link, unsigned side) {
    const model::Piece data{++numbers_, dice_.size(max_rdma)};
    const Buffer local = outbox_.slice(0, data.length);
    DAT_RMR_TRIPLET remote = peer_window_;
    remote.segment_length = local.size();
    if (side == side_) {
      local.fill(data.number);
      link.real.write(local, remote);
      next_success(link.real.request_evd);
    }
    swap('w');
    if (side == side_) {
      local.fill(0);
      link.real.read(local, remote);
      next_success(link.real.request_evd);
      require(local.holds(data.number), "a read brought other bytes");
    } else {
      // The call orders this thread after the one that placed the bytes, for ThreadSanitizer.
      static_cast<void>(link.real.state());
      require(window_.slice(0, data.length).holds(data.number), "a completed write is not there");
    }
    check(link);
  }

  void disconnect(Link& link, unsigned side) {
    const bool graceful = !dice_.one_in(3);
    if (graceful) {
      link.ends[side].state = DAT_EP_STATE_DISCONNECT_PENDING;
    } else {
      link.ends[side].finish(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
    if (side == side_) {
      must(dat_ep_disconnect(link.real.handle,
                             graceful ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
    }
    check(link);
    if (link.ends[side].closing()) ++pending_disconnects_;
  }

  void reconnect(Link& link) {
    link.ends = {};
    must(dat_ep_reset(link.real.handle));
    dice_.below(2) == side_ ? connect(link.real, peer_) : accept(link.real, listener_);
    swap('c');
  }

  void check(Link& link) {
    link.settle();
    model::Party& end = link.ends[side_];
    for (const model::Receipt& due : end.receipts) {
      const Completion done = next_completion(link.real.recv_evd, due.status);
      require(done.user_cookie.as_64 == due.receive, "the wrong receive completed");
      const Buffer into = link.posted.extract(due.receive).mapped();
      require(due.status != DAT_DTO_SUCCESS ||
                  (done.transfered_length == due.message.length &&
                   into.slice(0, due.message.length).holds(due.message.number)),
              "a receive holds the wrong message");
    }
    for (const DAT_EVENT_NUMBER due : end.endings) next_event(link.real.connect_evd, due);
    for (model::Party& each : link.ends) each.receipts = {}, each.endings = {};

    swap('e');
    const DAT_EP_STATE state = link.real.state();
    require(state == end.state, "expected " + describe(end.state) + ", got " + describe(state));
    must_be_empty(link.real.recv_evd);
    swap('s');
  }

  Dice dice_;
  unsigned side_;
  const Channel& other_;
  Adapter adapter_;
  Listener listener_ = adapter_.listen();
  Buffer outbox_ = adapter_.buffer(max_rdma);
  Buffer window_ = adapter_.buffer(max_rdma);
  Address peer_;
  DAT_RMR_TRIPLET peer_window_{};
  std::array<Link, connection_count> links_;
  std::uint64_t numbers_ = 0;
  unsigned late_deliveries_ = 0;
  unsigned pending_disconnects_ = 0;
};

class ModelOfTwoProcesses : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, ModelOfTwoProcesses, every_adapter(), adapter_label);

TEST_P(ModelOfTwoProcesses, LateReceivesAndEndingsMatchIt) {
  if (in_guest()) GTEST_SKIP() << "on a device, no send completes before it has found a receive";
  constexpr Rounds steps{.quick = 1500, .full = 100000};
  const std::uint64_t seed = run_seed();
  Child child([&](const Channel& parent) {
    Player player(name(), seed, 1, parent);
    for (unsigned step = 0; step < steps.count(); ++step) player.step();
    parent.await();
  });
  Player player(name(), seed, 0, child.channel());
  for (unsigned step = 0; step < steps.count(); ++step) {
    ASSERT_NO_THROW(player.step()) << "at step " << step;
  }
  child.channel().notify();
  child.join();
  EXPECT_GT(player.late_deliveries(), steps.count() / 50);
  EXPECT_GT(player.pending_disconnects(), steps.count() / 500);
}

}  // namespace
}  // namespace faults
