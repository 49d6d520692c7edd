// The adapter auto: shm within a host, and tcp between hosts.
#include <arpa/inet.h>
#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <set>

#include "test/faults/dice.hpp"
#include "test/faults/nursery.hpp"
#include "test/faults/remote.hpp"
#include "test/faults/require.hpp"
#include "test/faults/two_hosts.hpp"
#include "test/support/seccomp.hpp"

namespace faults {
namespace {

std::string transport_of(const Endpoint& endpoint) {
  const char* name = nullptr;
  must(dapple_ep_transport(endpoint.handle, &name));
  return name;
}

std::string host_of(const sockaddr* address) {
  return inet_ntoa(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
}

/// One process of a job, with one SRQ and one region, connected to all the others.
class Rank {
 public:
  static constexpr std::size_t count = 8, slot = 70000;
  static constexpr std::size_t host_of(std::size_t rank) { return rank / 4; }

  struct Card {
    Address address;
    DAT_RMR_TRIPLET memory;
  };
  using Cards = std::array<Card, count>;

  Rank(std::size_t self, const Channel& launcher) : self_(self) {
    DAT_SRQ_ATTR attributes{.max_recv_dtos = count, .max_recv_iov = 1};
    must(dat_srq_create(adapter_.ia(), adapter_.pz(), &attributes, &srq_));
    for (std::size_t index = 0; index < count; ++index) offer(index);
    const Listener listener = adapter_.listen();
    launcher.send(Card{listener.address, memory_.remote()});
    cards_ = launcher.receive<Cards>();
    for (std::size_t peer = 0; peer < self; ++peer) {
      start_connect(open(peer), cards_.at(peer).address, std::to_string(self));
    }
    for (std::size_t caller = self + 1; caller < count; ++caller) {
      DAT_CR_HANDLE request = next_request(listener.evd);
      DAT_CR_PARAM asked{};
      must(dat_cr_query(request, DAT_CR_FIELD_ALL, &asked));
      const std::size_t peer = *static_cast<const char*>(asked.private_data) - '0';
      must(dat_cr_accept(request, open(peer).handle, 0, nullptr));
    }
    for (const std::size_t peer : peers_except(count)) {
      await_established(endpoints_.at(peer));
      require(transport_of(endpoints_.at(peer)) == (host_of(peer) == host_of(self) ? "shm" : "tcp"),
              "a connection took the wrong transport");
    }
  }

  /// Writes to, sends to and adds to the counter of each peer, and checks what each sends.
  void exchange(std::uint64_t round, std::size_t absent) {
    part(source).fill(round * count + self_);
    const std::vector<std::size_t> peers = peers_except(absent);
    for (const std::size_t peer : peers) {
      const Endpoint& endpoint = endpoints_.at(peer);
      endpoint.write(part(source), at_peer(peer, written + self_));
      DAT_LMR_TRIPLET old_value = part(scratch).slice(8 * peer, 8).local();
      DAT_RMR_TRIPLET word = at_peer(peer, counter);
      must(dat_ib_post_fetch_and_add(endpoint.handle, 1, &old_value, cookie(0), &word,
                                     DAT_COMPLETION_DEFAULT_FLAG));
      endpoint.send(part(source));
    }
    for (std::size_t left = peers.size(); left != 0; --left) {
      const Completion arrival = next_success(receives_);
      const std::size_t peer =
          std::ranges::find(endpoints_, arrival.ep_handle, &Endpoint::handle) - endpoints_.begin();
      require(part(received + arrival.user_cookie.as_64).holds(round * count + peer) &&
                  part(written + peer).holds(round * count + peer),
              "a message or the write before it is damaged");
      offer(arrival.user_cookie.as_64);
    }
    for (std::size_t left = 3 * peers.size(); left != 0; --left) next_success(requests_);
    additions_ += peers.size();
    auto& sum = *reinterpret_cast<std::uint64_t*>(part(counter).bytes.data());
    require(std::atomic_ref(sum).load() == additions_, "an atomic was lost");
  }

  void await_loss_of(std::size_t peer) const { next_ending(endpoints_.at(peer).connect_evd); }

 private:
  // The region's parts.
  static constexpr std::size_t received = 0, written = count, source = 2 * count,
                               counter = source + 1, scratch = source + 2;

  [[nodiscard]] Buffer part(std::size_t index) const { return memory_.slice(index * slot, slot); }
  [[nodiscard]] DAT_RMR_TRIPLET at_peer(std::size_t peer, std::size_t index) const {
    const DAT_RMR_TRIPLET& whole = cards_.at(peer).memory;
    return {whole.virtual_address + index * slot, slot, whole.rmr_context};
  }
  [[nodiscard]] std::vector<std::size_t> peers_except(std::size_t absent) const {
    std::vector<std::size_t> peers;
    for (std::size_t peer = 0; peer < count; ++peer) {
      if (peer != self_ && peer != absent) peers.push_back(peer);
    }
    return peers;
  }
  void offer(std::size_t index) {
    DAT_LMR_TRIPLET room = part(received + index).local();
    must(dat_srq_post_recv(srq_, 1, &room, cookie(index)));
  }
  const Endpoint& open(std::size_t peer) {
    Endpoint& made = endpoints_.at(peer);
    made.connect_evd = adapter_.evd(DAT_EVD_CONNECTION_FLAG);
    const DAT_EP_ATTR attributes = modest_attributes();
    must(dat_ep_create_with_srq(adapter_.ia(), adapter_.pz(), receives_, requests_,
                                made.connect_evd, srq_, &attributes, &made.handle));
    return made;
  }

  std::size_t self_;
  Adapter adapter_{"auto"};
  Buffer memory_ =
      adapter_.buffer((scratch + 1) * slot, Adapter::all_rights | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
  DAT_EVD_HANDLE receives_ = adapter_.evd(DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE requests_ = adapter_.evd(DAT_EVD_DTO_FLAG);
  DAT_SRQ_HANDLE srq_ = DAT_HANDLE_NULL;
  std::array<Endpoint, count> endpoints_{};
  Cards cards_{};
  std::uint64_t additions_ = 0;
};

class Auto : public TwoHosts {
 protected:
  void run_job_that_loses(std::size_t victim);

  /// The transport that a child's connection to this process takes, once the child has done
  /// `first`.
  static std::string transport_after(const std::function<void()>& first) {
    Child child([&](const Channel& test) {
      first();
      End(std::string("auto"), 64, test, End::Role::calls).prove_alive();
      _exit(0);  // LeakSanitizer cannot examine a process that has changed its user.
    });
    const End end("auto", 64, child.channel(), End::Role::listens);
    child.join();
    return transport_of(end.endpoint);
  }

  static std::string failure_to_open_with(const char* variable, const char* value) {
    setenv(variable, value, 1);
    std::string failure = "it opened";
    try {
      const Adapter adapter("auto");
    } catch (const Failure&) {
      failure = last_failure();
    }
    unsetenv(variable);
    return failure;
  }
};

TEST_F(Auto, EightProcessesOnTwoHostsOutliveAnyOne) {
  for (std::size_t victim = 0; victim < Rank::count; ++victim) run_job_that_loses(victim);
}

void Auto::run_job_that_loses(std::size_t victim) {
  SCOPED_TRACE(victim);
  constexpr std::uint64_t rounds = 4, fatal_round = 2;
  std::vector<std::unique_ptr<Child>> ranks;
  Rank::Cards cards{};
  for (std::size_t self = 0; self < Rank::count; ++self) {
    ranks.push_back(spawn_on(Rank::host_of(self), [&](const Channel& launcher) {
      Rank rank(self, launcher);
      for (std::uint64_t round = 0; round < rounds; ++round) {
        if (round == fatal_round) rank.await_loss_of(victim);
        rank.exchange(round, round < fatal_round ? Rank::count : victim);
        launcher.notify();
        launcher.await();
      }
    }));
    cards.at(self) = ranks.back()->channel().receive<Rank::Card>();
  }
  for (const auto& rank : ranks) rank->channel().send(cards);
  for (std::uint64_t round = 0; round < rounds; ++round) {
    for (const auto& rank : ranks) rank->channel().await();
    if (round + 1 == fatal_round) ranks.erase(ranks.begin() + static_cast<std::ptrdiff_t>(victim));
    for (const auto& rank : ranks) rank->channel().notify();
  }
  for (const auto& rank : ranks) rank->join();
}

TEST_F(Auto, CarriesMixedTrafficToAutoAndPlainTcpOnAnotherHost) {
  const std::array peers{spawn_on(1, [](const Channel& test) { serve("auto", test); }),
                         spawn_on(1, [](const Channel& test) { serve("tcp-link0", test); })};
  Adapter adapter("auto");
  Node node(adapter, run_seed());
  Dice dice(run_seed());
  for (const auto& peer : peers) {
    const auto address = peer->channel().receive<Address>();
    for (int visit = 0; visit < 10; ++visit) {
      const auto session = node.dial(address, Script::short_visit(dice, true));
      node.run_until([&] { return session->settled(); });
      EXPECT_TRUE(session->established);
      EXPECT_EQ(transport_of(session->endpoint), "tcp");
    }
  }
  node.run_until([&] { return node.open_sessions() == 0; });
}

TEST_F(Auto, FallsBackToTcpForAnotherUserOrASandbox) {
  EXPECT_EQ(transport_after([] {}), "shm");
  EXPECT_EQ(transport_after([] { deny_system_calls({SYS_memfd_create}, EPERM); }), "tcp");
  EXPECT_EQ(transport_after([] {
              const Adapter loads_the_libraries("auto");
              must_syscall(seteuid(12345), "seteuid");
            }),
            "tcp");
}

TEST_F(Auto, TwoAddressesShareOneQualifier) {
  constexpr DAT_CONN_QUAL qualifier = 7000;
  Adapter outer("auto");
  setenv("DAPL_AUTO_INTERFACE", "lo", 1);
  Adapter inner("auto");
  std::array<Listener, 2> listeners;
  const std::array sides{&outer, &inner};
  for (std::size_t side = 0; side < 2; ++side) {
    Adapter& adapter = *sides.at(side);
    Listener& listener = listeners.at(side);
    listener = {.evd = adapter.evd(DAT_EVD_CR_FLAG), .address = adapter.address(qualifier)};
    must(dat_psp_create(adapter.ia(), qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG,
                        &listener.psp));
  }
  for (std::size_t side = 0; side < 2; ++side) {
    const Endpoint caller = outer.endpoint();
    const Endpoint answerer = sides.at(side)->endpoint();
    start_connect(caller, listeners.at(side).address);
    accept(answerer, listeners.at(side));
    EXPECT_EQ(transport_of(caller), "shm");
    EXPECT_EQ(host_of(answerer.query().remote_ia_address_ptr), "192.0.2.1");
  }
}

TEST_F(Auto, TakesTheAddressThatReachesOtherHosts) {
  unsetenv("DAPL_AUTO_INTERFACE");
  EXPECT_EQ(host_of(Adapter("auto").limits().ia_address_ptr), "192.0.2.1");
  const NetworkNamespace::Visit alone{NetworkNamespace()};
  EXPECT_EQ(host_of(Adapter("auto").limits().ia_address_ptr), "127.0.0.1");
}

TEST_F(Auto, AnEndpointHasNoTransportBeforeItConnects) {
  Adapter adapter("auto");
  const char* name = nullptr;
  EXPECT_EQ(DAT_GET_TYPE(dapple_ep_transport(adapter.endpoint().handle, &name)), DAT_INVALID_STATE);
  EXPECT_EQ(DAT_GET_TYPE(dapple_ep_transport(adapter.pz(), &name)), DAT_INVALID_HANDLE);
}

TEST_F(Auto, PicksPortsOnlyFromTheRange) {
  setenv("DAPL_PORT_RANGE", "6000-6002", 1);
  Adapter adapter("auto");
  unsetenv("DAPL_PORT_RANGE");
  std::set<DAT_CONN_QUAL> picked;
  for (int taken = 0; taken < 3; ++taken) picked.insert(adapter.listen().address.qualifier);
  EXPECT_EQ(picked, (std::set<DAT_CONN_QUAL>{6000, 6001, 6002}));
  EXPECT_THROW(adapter.listen(), Failure);
  EXPECT_NE(std::strstr(last_failure(), "DAPL_PORT_RANGE"), nullptr) << last_failure();
}

TEST_F(Auto, ABadSettingFailsTheOpenAndIsNamed) {
  for (const auto& [variable, value] : {std::pair{"DAPL_PORT_RANGE", "9-8"},
                                        {"DAPL_PORT_RANGE", "1-65536"},
                                        {"DAPL_PORT_RANGE", "6000-"},
                                        {"DAPL_PORT_RANGE", "many"},
                                        {"DAPL_AUTO_INTERFACE", "198.51.100.0/24"},
                                        {"DAPL_AUTO_INTERFACE", "192.0.2.0/33"},
                                        {"DAPL_SHM_DIRECT", "maybe"}}) {
    const std::string failure = failure_to_open_with(variable, value);
    EXPECT_NE(failure.find(variable), std::string::npos) << value << ": " << failure;
  }
}

}  // namespace
}  // namespace faults
