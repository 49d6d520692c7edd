// Every call in every state of an endpoint. The table is written from the DAT specification, and
// shares nothing with the one that the library runs on.
#include <array>
#include <optional>
#include <vector>

#include "test/conformance/fixture.hpp"
#include "test/support/child.hpp"

namespace conformance {
namespace {

enum class Call {
  connect,
  dup_connect,
  common_connect,
  accept,
  graceful,
  abrupt,
  reset,
  modify_sizes,
  modify_pz,
  modify_transport,
  free,
  recv,
  send,
  write,
  read,
  bind,
  reserve,
};
constexpr std::array call_names{"connect",
                                "dup_connect",
                                "common_connect",
                                "accept",
                                "graceful disconnect",
                                "abrupt disconnect",
                                "reset",
                                "modify sizes",
                                "modify PZ",
                                "modify transport attributes",
                                "free",
                                "post_recv",
                                "post_send",
                                "post_rdma_write",
                                "post_rdma_read",
                                "rmr_bind",
                                "rsp_create"};

enum Outcome {
  X,    // refused with the state's own subtype; nothing changes
  OK,   // succeeds, and the state stays
  ACT,  // a request goes out
  EST,  // the connection is established
  DIS,  // DISCONNECTED is raised, and pending work is flushed
  UNC,  // unconnected again
  RES,  // reserved
  END,  // the handle dies
  QUE,  // the receive is queued
  RUN,  // the request is carried out
  FLU,  // the operation is flushed at once
};

struct Row {
  DAT_EP_STATE state;
  DAT_RETURN_SUBTYPE refusal;
  std::array<Outcome, call_names.size()> cells;
};

// clang-format off
// The columns are the calls, in the order of Call:
//   connects       acc. disconn.  res. modifies    free posts               bind reserve
constexpr Row unconnected{DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED,
    {ACT, ACT, ACT, EST, X,   X,   OK,  OK, OK, OK, END, QUE, X,   X,   X,   X,   RES}};
constexpr Row reserved{DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED,
    {X,   X,   X,   X,   X,   X,   X,   OK, X,  X,  X,   QUE, X,   X,   X,   X,   X}};
constexpr Row passive{DAT_EP_STATE_PASSIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_PASSCONNPENDING,
    {X,   X,   X,   EST, X,   X,   X,   OK, X,  X,  X,   QUE, X,   X,   X,   X,   X}};
constexpr Row tentative{DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_TENTCONNPENDING,
    {X,   X,   X,   EST, X,   X,   X,   OK, OK, X,  X,   QUE, X,   X,   X,   X,   X}};
constexpr Row active{DAT_EP_STATE_ACTIVE_CONNECTION_PENDING, DAT_INVALID_STATE_EP_ACTCONNPENDING,
    {X,   X,   X,   X,   DIS, DIS, X,   X,  X,  X,  END, QUE, X,   X,   X,   X,   X}};
constexpr Row completing{DAT_EP_STATE_COMPLETION_PENDING, DAT_INVALID_STATE_EP_COMPLPENDING,
    {X,   X,   X,   X,   DIS, DIS, X,   X,  X,  X,  END, QUE, X,   X,   X,   X,   X}};
constexpr Row connected{DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED,
    {X,   X,   X,   X,   DIS, DIS, X,   X,  X,  X,  END, QUE, RUN, RUN, RUN, RUN, X}};
constexpr Row draining{DAT_EP_STATE_DISCONNECT_PENDING, DAT_INVALID_STATE_EP_DISCPENDING,
    {X,   X,   X,   X,   OK,  DIS, X,   X,  X,  X,  END, QUE, X,   X,   X,   X,   X}};
constexpr Row disconnected{DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED,
    {X,   X,   X,   X,   OK,  OK,  UNC, X,  X,  X,  END, FLU, FLU, FLU, FLU, FLU, X}};
// clang-format on

/// An endpoint in the state under test.
struct Subject {
  Endpoint endpoint;
  Endpoint peer;                            // if it has one in this process
  DAT_CR_HANDLE request = DAT_HANDLE_NULL;  // if one is attached to it
};

/// The subject is always an endpoint of `near`.
class Scene {
 public:
  Scene() {
    start_connect(original_, listener.address);
    support::accept(far.endpoint(), listener);
    await_established(original_);
  }

  void walk(const Row& row, const std::function<Subject()>& make_subject) {
    std::optional<Subject> subject;
    for (std::size_t column = 0; column < row.cells.size(); ++column) {
      const auto call = static_cast<Call>(column);
      const Outcome outcome = row.cells.at(column);
      if (call == Call::bind && !feature::rmrs.advertised_by(near)) continue;
      SCOPED_TRACE(call_names.at(column));
      if (!subject) subject = make_subject();
      expect_state(subject->endpoint, row.state);
      check(row, call, outcome, *subject);
      // A refusal changes nothing, so the same subject must serve the next cell.
      if (outcome != X || testing::Test::HasFailure()) subject.reset();
    }
  }

  Subject fresh() { return {near.endpoint()}; }

  Subject reserve(Address address) {
    const Subject subject = fresh();
    must(create_rsp(subject.endpoint, address));
    return subject;
  }

  /// Has a new endpoint of the far side ask for a connection.
  Subject requested(Subject subject, Address address, DAT_EVD_HANDLE evd) {
    subject.peer = far.endpoint();
    start_connect(subject.peer, address);
    subject.request = next_request(evd);
    return subject;
  }

  Subject established() {
    const Subject subject{near.endpoint(), far.endpoint()};
    support::connect(subject.endpoint, far, subject.peer);
    return subject;
  }

  Adapter near{adapter_name()};
  Adapter far{adapter_name()};
  Listener listener = far.listen();
  DAT_EVD_HANDLE rsp_evd = near.evd(DAT_EVD_CR_FLAG);
  Buffer local = near.buffer(8);
  Buffer remote = far.buffer(8);

 private:
  static constexpr std::uint64_t id = 42;

  DAT_RETURN create_rsp(const Endpoint& endpoint, Address address) {
    DAT_RSP_HANDLE rsp = DAT_HANDLE_NULL;
    return dat_rsp_create(near.ia(), address.qualifier, endpoint.handle, rsp_evd, &rsp);
  }

  DAT_RETURN accept(const Subject& subject) {
    if (subject.request != DAT_HANDLE_NULL)
      return dat_cr_accept(subject.request, nullptr, 0, nullptr);
    const Listener own = near.listen();
    return dat_cr_accept(requested({}, own.address, own.evd).request, subject.endpoint.handle, 0,
                         nullptr);
  }

  DAT_RETURN bind(DAT_EP_HANDLE ep) {
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    DAT_RMR_CONTEXT key = 0;
    const DAT_LMR_TRIPLET range = local.local();
    must(dat_rmr_create(near.pz(), &rmr));
    return dat_rmr_bind(rmr, local.lmr, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA, ep,
                        cookie(id), no_flags, &key);
  }

  DAT_RETURN make(Call call, const Subject& subject) {
    DAT_EP_HANDLE ep = subject.endpoint.handle;
    const DAT_TIMEOUT timeout = timeout_of(patience());
    Address to = listener.address;
    DAT_LMR_TRIPLET segment = local.local();
    const DAT_RMR_TRIPLET target = remote.remote();
    const DAT_EP_PARAM param{
        .comm = stream_protocol(near), .pz_handle = other_pz_, .ep_attr = {.max_recv_dtos = 50}};
    switch (call) {
      case Call::connect:
        return dat_ep_connect(ep, to.pointer(), to.qualifier, timeout, 0, nullptr, {}, {});
      case Call::dup_connect:
        return dat_ep_dup_connect(ep, original_.handle, timeout, 0, nullptr, {});
      case Call::common_connect:
        if (subject.endpoint.state() == DAT_EP_STATE_UNCONNECTED)
          must(dat_ep_modify(ep, DAT_EP_FIELD_COMM, &param));
        return dat_ep_common_connect(ep, with_port(to).pointer(), timeout, 0, nullptr);
      case Call::accept: return accept(subject);
      case Call::graceful: return dat_ep_disconnect(ep, graceful);
      case Call::abrupt: return dat_ep_disconnect(ep, abrupt);
      case Call::reset: return dat_ep_reset(ep);
      case Call::modify_sizes: return dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param);
      case Call::modify_pz: return dat_ep_modify(ep, DAT_EP_FIELD_PZ_HANDLE, &param);
      case Call::modify_transport:
        return dat_ep_modify(
            ep,
            DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR | DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR,
            &param);
      case Call::free: return dat_ep_free(ep);
      case Call::recv: return dat_ep_post_recv(ep, 1, &segment, cookie(id), no_flags);
      case Call::send: return dat_ep_post_send(ep, 1, &segment, cookie(id), no_flags);
      case Call::write:
        return dat_ep_post_rdma_write(ep, 1, &segment, cookie(id), &target, no_flags);
      case Call::read: return dat_ep_post_rdma_read(ep, 1, &segment, cookie(id), &target, no_flags);
      case Call::bind: return bind(ep);
      case Call::reserve: break;
    }
    return create_rsp(subject.endpoint, unused_address(near));
  }

  static void expect_done(Call call, const Endpoint& endpoint, DAT_DTO_COMPLETION_STATUS status) {
    if (call == Call::bind) {
      const DAT_EVENT event = next_event(endpoint.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
      EXPECT_EQ(event.event_data.rmr_completion_event_data.status, status);
    } else {
      expect_completions(call == Call::recv ? endpoint.recv_evd : endpoint.request_evd, status, id,
                         1);
    }
  }

  void check(const Row& row, Call call, Outcome outcome, const Subject& subject) {
    const Endpoint& endpoint = subject.endpoint;
    if (outcome == DIS) endpoint.recv(local, id);
    if (outcome == RUN) subject.peer.recv(remote);

    const DAT_RETURN code = make(call, subject);
    expect_code(code, outcome == X ? bad_state(row.refusal) : DAT_RETURN{DAT_SUCCESS});
    if ((code == DAT_SUCCESS) == (outcome == X)) return;

    DAT_EP_STATE next = row.state;
    switch (outcome) {
      case X:
      case OK:
      case QUE: break;
      case UNC: next = DAT_EP_STATE_UNCONNECTED; break;
      case RES: next = DAT_EP_STATE_RESERVED; break;
      case RUN: expect_done(call, endpoint, DAT_DTO_SUCCESS); break;
      case FLU: expect_done(call, endpoint, DAT_DTO_ERR_FLUSHED); break;
      case ACT:
        next_request(listener.evd);
        next = DAT_EP_STATE_ACTIVE_CONNECTION_PENDING;
        break;
      case EST:
        await_established(endpoint);
        next = DAT_EP_STATE_CONNECTED;
        break;
      case DIS:
        next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_done(Call::recv, endpoint, DAT_DTO_ERR_FLUSHED);
        next = DAT_EP_STATE_DISCONNECTED;
        break;
      case END:
        expect_code(dat_ep_free(endpoint.handle), bad_handle(DAT_INVALID_HANDLE_EP));
        must_be_empty(endpoint.connect_evd);
        return;
    }
    expect_state(endpoint, next);
    must_be_empty(endpoint.connect_evd);
    must_be_empty(endpoint.recv_evd);
  }

  Endpoint original_ = near.endpoint();
  DAT_PZ_HANDLE other_pz_ = near.new_pz();
};

TEST(StateTable, Unconnected) {
  Scene scene;
  scene.walk(unconnected, [&] { return scene.fresh(); });
}

TEST(StateTable, Reserved) {
  Scene scene;
  scene.walk(reserved, [&] { return scene.reserve(unused_address(scene.near)); });
}

TEST(StateTable, PassiveConnectionPending) {
  Scene scene;
  scene.walk(passive, [&] {
    const Address address = unused_address(scene.near);
    return scene.requested(scene.reserve(address), address, scene.rsp_evd);
  });
}

TEST(StateTable, TentativeConnectionPending) {
  Scene scene;
  require(feature::provider_endpoints, scene.near);
  const Listener listener = scene.near.listen(4, DAT_PSP_PROVIDER_FLAG);
  scene.walk(tentative, [&] {
    Subject subject = scene.requested(scene.fresh(), listener.address, listener.evd);
    subject.endpoint.handle = query_request(subject.request).local_ep_handle;
    complete(subject.endpoint, scene.near.pz());
    return subject;
  });
}

TEST(StateTable, ActiveConnectionPending) {
  Scene scene;
  scene.walk(active, [&] {
    const Subject subject = scene.fresh();
    start_connect(subject.endpoint, scene.listener.address, {}, 4 * patience());
    next_request(scene.listener.evd);
    return subject;
  });
}

// A requester that is stopped cannot finish the handshake.
TEST(StateTable, CompletionPending) {
  constexpr int requests = 6;
  Child requester([](const Channel& test) {
    Adapter side(adapter_name());
    const auto address = test.receive<Address>();
    for (int i = 0; i < requests; ++i) start_connect(side.endpoint(), address, {}, 4 * patience());
    test.await();
  });
  Scene scene;
  const Listener listener = scene.near.listen(requests);
  requester.channel().send(listener.address);
  std::vector<DAT_CR_HANDLE> waiting(requests);
  for (DAT_CR_HANDLE& request : waiting) request = next_request(listener.evd);
  requester.stop();

  const auto accept_one = [&] {
    if (waiting.empty()) throw Failure("too many cells have failed");
    const Subject subject = scene.fresh();
    must(dat_cr_accept(waiting.back(), subject.endpoint.handle, 0, nullptr));
    waiting.pop_back();
    return subject;
  };
  // An iWARP device completes the accept by itself, however late.
  const Duration watch = feature::sends_wait.advertised_by(scene.near) ? 500ms : patience();
  if (const auto event = event_within(accept_one().endpoint.connect_evd, watch)) {
    ASSERT_EQ(event->event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
    skip("the state does not last: an accept completes without a word from the requester");
  }
  scene.walk(completing, accept_one);
}

TEST(StateTable, Connected) {
  Scene scene;
  scene.walk(connected, [&] { return scene.established(); });
}

// A read behind a send that finds no receive keeps a graceful disconnect draining.
TEST(StateTable, DisconnectPending) {
  Scene scene;
  require(feature::sends_wait, scene.near);
  scene.walk(draining, [&] {
    const Subject subject = scene.established();
    subject.endpoint.send(scene.local);
    subject.endpoint.read(scene.local, scene.remote.remote());
    must(dat_ep_disconnect(subject.endpoint.handle, graceful));
    return subject;
  });
}

TEST(StateTable, Disconnected) {
  Scene scene;
  scene.walk(disconnected, [&] {
    const Subject subject = scene.established();
    must(dat_ep_disconnect(subject.endpoint.handle, abrupt));
    next_event(subject.endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
    return subject;
  });
}

}  // namespace
}  // namespace conformance
