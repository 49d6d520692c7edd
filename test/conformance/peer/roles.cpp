#include "test/conformance/peer/roles.hpp"

#include <netdb.h>

#include <algorithm>
#include <cstdio>

#include "test/conformance/fixture.hpp"
#include "test/conformance/peer/scenarios.hpp"

namespace conformance {
namespace {

constexpr const char* peer_feature = "Peer";

Address server_address;

/// How a scenario went at one end.
struct Outing {
  bool skipped = false;
  std::string own_failure, partners_failure;
};

Outing take_part(const Scenario& scenario, Partner& partner, bool leads) {
  Outing outing;
  // It stays open until both ends have finished, since closing would end the other's connections.
  std::optional<Adapter> adapter;
  try {
    adapter.emplace(adapter_name());
    const bool able = scenario.needs == nullptr || scenario.needs->advertised_by(*adapter);
    outing.skipped = partner.swap(able ? 1 : 0) == 0 || !able;
    if (!outing.skipped) scenario.play({*adapter, partner, leads});
  } catch (const Failure& failure) {
    outing.own_failure = failure.what();
  }
  try {
    outing.partners_failure = partner.finish(outing.own_failure);
  } catch (const Failure& failure) {
    outing.partners_failure = failure.reason();
  }
  return outing;
}

class PeerTest : public testing::Test {
 public:
  explicit PeerTest(const Scenario& scenario) : scenario_(scenario) {}

  void TestBody() override {
    static bool server_gone = false;
    if (server_gone) skip("the server has gone");
    Adapter adapter(adapter_name());
    std::optional<Partner> server;
    try {
      server.emplace(adapter, server_address);
    } catch (const Failure& failure) {
      server_gone = true;
      throw Failure(std::string("the server has gone: ") + failure.reason());
    }
    server->swap_text(scenario_.name);
    const Outing outing = take_part(scenario_, *server, true);
    if (!outing.own_failure.empty())
      GTEST_MESSAGE_AT_(nullptr, 0, ("here: " + outing.own_failure).c_str(),
                        testing::TestPartResult::kNonFatalFailure);
    if (!outing.partners_failure.empty())
      throw Failure("at the server: " + outing.partners_failure);
    if (outing.skipped) skip(std::string("not advertised by both: ") + scenario_.needs->name);
  }

 private:
  const Scenario& scenario_;
};

void answer(Adapter& adapter, DAT_CR_HANDLE request) {
  Partner client(adapter, request);
  const std::string name = client.swap_text("");
  const auto scenario = std::ranges::find(all_scenarios(), name, &Scenario::name);
  if (scenario == all_scenarios().end()) {
    client.finish(name.empty() ? "" : "it has no such test; run the same version at both ends");
    return;
  }
  const Outing outing = take_part(*scenario, client, false);
  const bool failed = !outing.own_failure.empty() || !outing.partners_failure.empty();
  std::printf("%-8s%s.%s\n",
              failed           ? "FAILED"
              : outing.skipped ? "skipped"
                               : "ok",
              peer_feature, scenario->name);
}

}  // namespace

void add_peer_tests(const std::string& host, DAT_CONN_QUAL qualifier) {
  addrinfo* found = nullptr;
  if (const int problem = getaddrinfo(host.c_str(), nullptr, nullptr, &found)) {
    throw Failure(host + ": " + gai_strerror(problem));
  }
  std::memcpy(&server_address.host, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  server_address.qualifier = qualifier;
  for (const Scenario& scenario : all_scenarios()) {
    testing::RegisterTest(peer_feature, scenario.name, nullptr, nullptr, __FILE__, __LINE__,
                          [&scenario]() -> testing::Test* { return new PeerTest(scenario); });
  }
}

void greet_server(Adapter& adapter) {
  Partner server(adapter, server_address);
  server.swap_text("");
  server.finish("");
}

void serve(DAT_CONN_QUAL qualifier) {
  Adapter adapter(adapter_name());
  DAT_EVD_HANDLE requests = adapter.evd(DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE listener = DAT_HANDLE_NULL;
  must(dat_psp_create(adapter.ia(), qualifier, requests, DAT_PSP_CONSUMER_FLAG, &listener));
  const std::string host = host_of(adapter.limits().ia_address_ptr);
  std::printf("serving on %s, qualifier %ju\n", host.c_str(), std::uintmax_t{qualifier});
  if (host.starts_with("127.")) {
    std::fputs("dat-conformance: only this host can reach that address; for others, use auto\n",
               stderr);
  }
  for (;;) {
    const auto event = event_within(requests, patience());
    if (!event) continue;
    try {
      answer(adapter, event->event_data.cr_arrival_event_data.cr_handle);
    } catch (const Failure& failure) {
      std::fprintf(stderr, "dat-conformance: lost a client: %s\n", failure.reason());
    }
  }
}

}  // namespace conformance
