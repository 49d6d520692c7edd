// Each allocation and system call of set-up fails in turn: the code is clear, nothing leaks, and
// the next try works.
#include <dat2/dapple.h>

#include <array>
#include <cstdio>

#include "test/faults/census.hpp"
#include "test/faults/injector.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

/// A scenario makes its own adapters, does its work once under the fault, and closes them.
using Scenario = std::function<void(Fault, long step)>;

/// Every injected error is a shortage, and must be reported as one.
void must_be_shortage(DAT_RETURN code, Where where = {}) {
  const std::string cause = dapple_last_failure();
  if (!fault_was_injected() || DAT_GET_TYPE(code) != DAT_INSUFFICIENT_RESOURCES || cause.empty()) {
    throw Failure("unclear failure " + describe(code) + ": " + cause, where);
  }
}

/// Makes the call under the fault, and again without it if it failed.
template <class Call>
void try_twice(Fault fault, long step, const Call& call, Where where = {}) {
  DAT_RETURN code = DAT_SUCCESS;
  {
    const Injection injection(fault, step);
    code = call();
  }
  if (code == DAT_SUCCESS) return;
  must_be_shortage(code, where);
  must(call(), where);
}

void fail_each_step(const Scenario& scenario, Fault fault) {
  // What the libraries keep for the life of the process is allocated by the first run.
  constexpr long never = 1L << 40;
  scenario(fault, never);
  const Census census;
  const long allocations = live_allocations();
  long step = 0;
  for (bool reached = true; reached; ++step) {
    try {
      scenario(fault, step);
      reached = fault_was_injected();
      census.must_be_unchanged();
      if (live_allocations() > allocations) throw Failure("memory leaked");
    } catch (const Failure& failure) {
      throw std::runtime_error("failing " + describe_last_fault() + " at step " +
                               std::to_string(step) + ": " + failure.what());
    }
  }
  constexpr std::array names{"allocations", "allocations for good", "system calls"};
  std::printf("failed %ld %s\n", step - 1, names.at(static_cast<std::size_t>(fault)));
  if (step == 1 && fault != Fault::system_call) throw Failure("no allocation was intercepted");
}

void fail_everything(const Scenario& scenario) {
  fail_each_step(scenario, Fault::allocation);
  // The rest is slow under emulation, where test/verbs fails each verbs call.
  if (in_guest() && !long_form()) return;
  fail_each_step(scenario, Fault::all_allocations);
  if (!in_guest()) with_injection([&] { fail_each_step(scenario, Fault::system_call); });
}

void must_carry_data(Adapter& from_side, const Endpoint& from, const Buffer& landing,
                     const Endpoint& to) {
  const Buffer message = from_side.buffer(landing.size());
  message.fill(1);
  from.send(message);
  next_success(from.request_evd);
  next_success(to.recv_evd);
  if (!landing.holds(1)) throw Failure("wrong bytes arrived");
}

/// One try at a connection. It allocates nothing, so that it can run under a fault.
struct Handshake {
  const Endpoint& client;
  const Endpoint& server;
  Listener listener;

  DAT_RETURN refusal = DAT_SUCCESS;
  bool client_pending = false, server_pending = false;
  int established = 0;

  /// Runs until each side that started has its event. False if one never came.
  bool run() {
    std::array<char, 32> greeting{"some private data"};
    refusal = dat_ep_connect(client.handle, listener.address.pointer(), listener.address.qualifier,
                             timeout_of(patience()), greeting.size(), greeting.data(),
                             DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
    client_pending = refusal == DAT_SUCCESS;
    for (const auto deadline = Clock::now() + patience(); client_pending || server_pending;) {
      if (Clock::now() > deadline) return false;
      if (client_pending) client_pending = !took_event(client);
      if (server_pending) server_pending = !took_event(server);
      DAT_EVENT event{};
      if (!take(listener.evd, event)) continue;
      DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
      // After a failed accept the client may call again, before the server is ready for it.
      if (accepted_) {
        dat_cr_reject(request, 0, nullptr);
        continue;
      }
      refusal = dat_cr_accept(request, server.handle, greeting.size(), greeting.data());
      accepted_ = server_pending = refusal == DAT_SUCCESS;
      if (!accepted_) dat_cr_reject(request, 0, nullptr);
    }
    return true;
  }

  bool accepted_ = false;

  static bool take(DAT_EVD_HANDLE evd, DAT_EVENT& event) {
    DAT_COUNT more = 0;
    return dat_evd_wait(evd, 200, 1, &event, &more) == DAT_SUCCESS;
  }

  bool took_event(const Endpoint& endpoint) {
    DAT_EVENT event{};
    if (!take(endpoint.connect_evd, event)) return false;
    if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED) ++established;
    return true;
  }
};

/// Brings an endpoint back to where it started, whatever became of its connection.
void start_afresh(const Endpoint& endpoint) {
  if (endpoint.state() != DAT_EP_STATE_UNCONNECTED) {
    must(dat_ep_disconnect(endpoint.handle, DAT_CLOSE_ABRUPT_FLAG));
    must(dat_ep_reset(endpoint.handle));
  }
  for (auto* evd : {endpoint.connect_evd, endpoint.recv_evd}) {
    for (DAT_EVENT event{}; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;) continue;
  }
}

class Injected : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Injected, every_adapter(), adapter_label);

TEST_P(Injected, Open) {
  std::string adapter = name();
  fail_everything([&](Fault fault, long step) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    try_twice(fault, step, [&] { return dat_ia_open(adapter.data(), 8, &async_evd, &ia); });
    must(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  });
}

TEST_P(Injected, CreateAndRegister) {
  std::string adapter = name();
  fail_everything([&](Fault fault, long step) {
    Adapter side(adapter);
    DAT_IA_HANDLE ia = side.ia();
    const Bytes memory = side.memory(8192);
    const DAT_EP_ATTR attributes = modest_attributes();
    DAT_SRQ_ATTR queue_attributes{.max_recv_dtos = 16, .max_recv_iov = 2};
    const auto streams = static_cast<DAT_EVD_FLAGS>(DAT_EVD_DEFAULT_FLAG & ~DAT_EVD_ASYNC_FLAG);
    DAT_HANDLE pz{}, cno{}, fd_cno{}, evd{}, ep{}, lmr{}, rmr{}, srq{}, shared_ep{}, psp{};
    DAT_FD descriptor{};
    DAT_CONN_QUAL qualifier{};
    DAT_LMR_CONTEXT key{};

    // The second try goes on from the call that failed.
    const std::vector<std::function<DAT_RETURN()>> calls{
        [&] { return dat_pz_create(ia, &pz); },
        [&] { return dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT{}, &cno); },
        [&] { return dat_cno_fd_create(ia, &descriptor, &fd_cno); },
        [&] { return dat_evd_create(ia, 16, cno, streams, &evd); },
        [&] { return dat_evd_resize(evd, 4096); },
        [&] { return dat_ep_create(ia, pz, evd, evd, evd, &attributes, &ep); },
        [&] {
          return dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, memory.size(),
                                pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, nullptr,
                                nullptr, nullptr);
        },
        [&] { return dat_rmr_create(pz, &rmr); },
        [&] { return dat_srq_create(ia, pz, &queue_attributes, &srq); },
        [&] { return dat_ep_create_with_srq(ia, pz, evd, evd, evd, srq, &attributes, &shared_ep); },
        [&] { return dat_psp_create_any(ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp); }};
    auto next = calls.begin();
    try_twice(fault, step, [&]() -> DAT_RETURN {
      for (; next != calls.end(); ++next) {
        if (const DAT_RETURN code = (*next)()) return code;
      }
      return DAT_SUCCESS;
    });

    // A failed call that kept an object, or a hold on one, makes one of these fail.
    must(dat_psp_free(psp));
    must(dat_ep_free(shared_ep));
    must(dat_srq_free(srq));
    must(dat_rmr_free(rmr));
    must(dat_lmr_free(lmr));
    must(dat_ep_free(ep));
    must(dat_evd_free(evd));
    must(dat_cno_free(fd_cno));
    must(dat_cno_free(cno));
    must(dat_pz_free(pz));
    must(dat_pz_free(side.pz()));
    must(side.close(DAT_CLOSE_GRACEFUL_FLAG));
  });
}

TEST_P(Injected, ConnectAndAccept) {
  const std::string adapter = name();
  fail_everything([&](Fault fault, long step) {
    Adapter client_side(adapter);
    Adapter server_side(adapter);
    const Endpoint client = client_side.endpoint();
    const Endpoint server = server_side.endpoint();
    const Buffer landing = server_side.buffer(100);
    server.recv(landing);

    Handshake handshake{client, server, server_side.listen()};
    bool finished = false;
    {
      const Injection injection(fault, step);
      finished = handshake.run();
    }
    if (!finished) throw Failure("one side never got an event");
    if (handshake.refusal != DAT_SUCCESS) must_be_shortage(handshake.refusal);
    if (fault_was_injected()) {
      start_afresh(client);
      start_afresh(server);
      server.recv(landing);
      while (const auto stale = event_within(handshake.listener.evd, {})) {
        must(dat_cr_reject(stale->event_data.cr_arrival_event_data.cr_handle, 0, nullptr));
      }
      connect(client, server_side, server);
    } else if (handshake.established != 2) {
      throw Failure("the handshake failed by itself");
    }
    must_carry_data(client_side, client, landing, server);
  });
}

TEST_P(Injected, AbruptCloseNeedsNoMemory) {
  ConnectedPair pair(name());
  pair.server.recv(pair.server_side.buffer(64));
  bool dismissed = false;
  const auto agent = [](void* flag, DAT_EVD_HANDLE evd) {
    *static_cast<bool*>(flag) = evd == DAT_HANDLE_NULL;
  };
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  must(dat_cno_create(pair.server_side.ia(), {&dismissed, agent}, &cno));
  DAT_RETURN code = DAT_SUCCESS;
  {
    const Injection injection(Fault::all_allocations, 0);
    code = pair.server_side.close();
  }
  must(code);
  EXPECT_TRUE(dismissed);
  next_ending(pair.client.connect_evd);
}

}  // namespace
}  // namespace faults
