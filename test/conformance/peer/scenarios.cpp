#include "test/conformance/peer/scenarios.hpp"

// The extension's header needs <dat2/udat.h>, which the one above has.
#include <dat2/dat_ib_extensions.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "test/conformance/fixture.hpp"
#include "test/support/child.hpp"

namespace conformance {
namespace {

/// On both sides of the usual sizes of a cache line, a packet, a page and a frame.
constexpr std::array<std::size_t, 12> sizes{1,    7,    8,    63,    65,     1023,
                                            1500, 4097, 9001, 65537, 300001, mib};
constexpr std::size_t window = 100;

void demand(bool condition, const std::string& what, Where where = {}) {
  if (!condition) throw Failure(what, where);
}

void demand_pattern(const Buffer& buffer, std::uint64_t seed, Where where = {}) {
  demand(buffer.holds(seed), std::to_string(buffer.size()) + " bytes arrived damaged", where);
}

void demand_data(const void* data, DAT_COUNT size, std::string_view expected, Where where = {}) {
  demand(size > 0 && std::string_view(static_cast<const char*>(data), size).starts_with(expected),
         "the private data arrived damaged", where);
}

/// The server's listener, with its address at both ends.
Listener listen_at_server(const Part& part) {
  Listener listener = part.leads ? Listener{} : part.adapter.listen();
  const Address theirs = part.partner.swap(listener.address);
  if (part.leads) listener.address = theirs;
  return listener;
}

Endpoint join(const Part& part, const Endpoint& endpoint) {
  const Listener listener = listen_at_server(part);
  part.leads ? connect(endpoint, listener.address) : accept(endpoint, listener);
  return endpoint;
}
Endpoint join(const Part& part) { return join(part, part.adapter.endpoint()); }

/// The server's `memory`, cut to the same length, as the client names it.
DAT_RMR_TRIPLET share(const Part& part, const Buffer& memory) {
  return part.partner.swap(memory.remote());
}

void private_data(const Part& part) {
  const Endpoint endpoint = part.adapter.endpoint();
  const Listener listener = listen_at_server(part);
  std::string answer = "an answer";
  if (part.leads) {
    start_connect(endpoint, listener.address, "a question");
    const auto data = next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED)
                          .event_data.connect_event_data;
    return demand_data(data.private_data, data.private_data_size, answer);
  }
  DAT_CR_HANDLE request = next_request(listener.evd);
  const DAT_CR_PARAM asked = query_request(request);
  demand_data(asked.private_data, asked.private_data_size, "a question");
  must(dat_cr_accept(request, endpoint.handle, static_cast<DAT_COUNT>(answer.size()),
                     answer.data()));
  await_established(endpoint);
}

void reject(const Part& part) {
  const Listener listener = listen_at_server(part);
  std::string reason = "not now";
  if (!part.leads) {
    return must(dat_cr_reject(next_request(listener.evd), static_cast<DAT_COUNT>(reason.size()),
                              reason.data()));
  }
  const Endpoint endpoint = part.adapter.endpoint();
  start_connect(endpoint, listener.address);
  const auto data = next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED)
                        .event_data.connect_event_data;
  demand_data(data.private_data, data.private_data_size, reason);
}

void no_listener(const Part& part) {
  const Address vacant = part.partner.swap(unused_address(part.adapter));
  if (!part.leads) return;
  const Endpoint endpoint = part.adapter.endpoint();
  start_connect(endpoint, vacant);
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

void sends_of_every_size(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer from = part.adapter.buffer(sizes.back());
  const Buffer into = part.adapter.buffer(sizes.back());
  for (const std::size_t size : sizes) {
    endpoint.recv(into);
    from.slice(0, size).fill(size + (part.leads ? 0 : 1));
    part.partner.meet();
    endpoint.send(from.slice(0, size));
    demand(next_success(endpoint.recv_evd).transfered_length == size,
           "a message has the wrong length");
    demand_pattern(into.slice(0, size), size + (part.leads ? 1 : 0));
    next_success(endpoint.request_evd);
  }
}

/// The client sends a window of messages, `between()` runs at both ends, and the server checks
/// them.
void stream(const Part& part, const Endpoint& endpoint, const std::function<void()>& between) {
  constexpr std::size_t size = 3000;
  const Buffer memory = part.adapter.buffer(window * size);
  const auto slot = [&](std::size_t index) { return memory.slice(index * size, size); };
  for (std::size_t index = 0; index < window; ++index) {
    part.leads ? slot(index).fill(index) : endpoint.recv(slot(index), index);
  }
  part.partner.meet();
  for (std::size_t index = 0; part.leads && index < window; ++index)
    endpoint.send(slot(index), index);
  between();
  expect_completions(part.leads ? endpoint.request_evd : endpoint.recv_evd, DAT_DTO_SUCCESS, 0,
                     window);
  for (std::size_t index = 0; index < window; ++index) demand_pattern(slot(index), index);
}

void stream_in_order(const Part& part) {
  stream(part, join(part), [] {});
}

void graceful_disconnect(const Part& part) {
  const Endpoint endpoint = join(part);
  stream(part, endpoint, [&] {
    if (part.leads) must(dat_ep_disconnect(endpoint.handle, graceful));
  });
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
}

void abrupt_disconnect(const Part& part) {
  const Endpoint endpoint = join(part);
  endpoint.recv(part.adapter.buffer(8));
  part.partner.meet();
  if (part.leads) must(dat_ep_disconnect(endpoint.handle, abrupt));
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
  next_completion(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
}

void late_receive(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer message = part.adapter.buffer(100);
  if (part.leads) {
    message.fill(1);
    endpoint.send(message);
  }
  part.partner.meet();
  must_be_empty(endpoint.connect_evd, glance);
  if (!part.leads) endpoint.recv(message);
  next_success(part.leads ? endpoint.request_evd : endpoint.recv_evd);
  demand_pattern(message, 1);
}

void message_too_long(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer memory = part.adapter.buffer(200);
  if (!part.leads) endpoint.recv(memory.slice(0, 100));
  part.partner.meet();
  if (part.leads) {
    memory.fill(1);
    endpoint.send(memory);
  } else {
    demand(next_completion(endpoint.recv_evd).status != DAT_DTO_SUCCESS, "the receive succeeded");
    demand(memory.slice(100, 100).is_zero(), "the message ran over its receive");
  }
  next_ending(endpoint.connect_evd);
}

void writes_before_a_send(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer memory = part.adapter.buffer(sizes.back());
  const Buffer word = part.adapter.buffer(8);
  for (const std::size_t size : sizes) {
    const Buffer used = memory.slice(0, size);
    if (!part.leads) endpoint.recv(word);
    const DAT_RMR_TRIPLET target = share(part, used);
    if (part.leads) {
      used.fill(size);
      endpoint.write(used, target, 0);
      endpoint.send(word, 1);
      expect_completions(endpoint.request_evd, DAT_DTO_SUCCESS, 0, 2);
    } else {
      next_success(endpoint.recv_evd);
      demand_pattern(used, size);
    }
  }
}

void write_to_a_quiet_target(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer memory = part.adapter.buffer(64 * kib);
  const Buffer body = memory.slice(0, memory.size() - 1);
  const std::atomic_ref flag(memory.bytes.back());
  const DAT_RMR_TRIPLET target = share(part, memory);
  if (part.leads) {
    body.fill(1);
    flag = 1;
    endpoint.write(memory, target);
    next_success(endpoint.request_evd);
  }
  eventually([&] { return flag == 1; });
  demand_pattern(body, 1);
}

void reads(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer memory = part.adapter.buffer(sizes.back());
  for (const std::size_t size : sizes) {
    const Buffer used = memory.slice(0, size);
    if (!part.leads) {
      used.fill(size);
      publish(part.adapter, used);
    }
    const DAT_RMR_TRIPLET source = share(part, used);
    if (part.leads) {
      endpoint.read(used, source);
      next_success(endpoint.request_evd);
      demand_pattern(used, size);
    }
    part.partner.meet();
  }
}

void freed_key(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer memory = part.adapter.buffer(64);
  if (!part.leads) {
    memory.fill(1);
    must(dat_lmr_free(memory.lmr));
  }
  const DAT_RMR_TRIPLET source = share(part, memory);
  if (part.leads) {
    endpoint.read(memory, source);
    demand(next_completion(endpoint.request_evd).status != DAT_DTO_SUCCESS, "the read succeeded");
    demand(memory.is_zero(), "freed memory was read");
  }
  next_ending(endpoint.connect_evd);
}

void atomics(const Part& part) {
  const Endpoint endpoint = join(part);
  const Buffer word = part.adapter.buffer(8, Adapter::all_rights | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
  const std::atomic_ref value(*reinterpret_cast<std::uint64_t*>(word.bytes.data()));
  DAT_LMR_TRIPLET local = word.local();
  DAT_RMR_TRIPLET counter = share(part, word);
  for (std::uint64_t count = 0; part.leads && count < window; ++count) {
    must(dat_ib_post_fetch_and_add(endpoint.handle, 1, &local, cookie(0), &counter, no_flags));
    next_success(endpoint.request_evd);
    demand(value == count, "an atomic found the wrong value");
  }
  part.partner.meet();
  demand(part.leads || value == window, "an atomic was lost");
}

void shared_queue(const Part& part) {
  constexpr std::size_t connections = 4;
  const Buffer memory = part.adapter.buffer(connections * kib);
  const auto slot = [&](std::size_t index) { return memory.slice(index * kib, kib); };
  DAT_SRQ_ATTR shape{.max_recv_dtos = connections, .max_recv_iov = 1};
  DAT_SRQ_HANDLE queue = DAT_HANDLE_NULL;
  must(dat_srq_create(part.adapter.ia(), part.adapter.pz(), &shape, &queue));
  for (std::size_t index = 0; !part.leads && index < connections; ++index) {
    DAT_LMR_TRIPLET segment = slot(index).local();
    must(dat_srq_post_recv(queue, 1, &segment, cookie(index)));
  }
  for (std::size_t index = 0; index < connections; ++index) {
    Endpoint endpoint = part.adapter.endpoint();
    const DAT_EP_ATTR attributes = modest_attributes();
    must(dat_ep_create_with_srq(part.adapter.ia(), part.adapter.pz(), endpoint.recv_evd,
                                endpoint.request_evd, endpoint.connect_evd, queue, &attributes,
                                &endpoint.handle));
    join(part, endpoint);
    if (part.leads) {
      slot(index).fill(index);
      endpoint.send(slot(index));
      next_success(endpoint.request_evd);
    } else {
      demand_pattern(slot(next_success(endpoint.recv_evd).user_cookie.as_64), index);
    }
  }
}

void killed_peer(const Part& part) {
  if (part.leads) {
    const Endpoint endpoint = part.adapter.endpoint();
    endpoint.recv(part.adapter.buffer(8));
    connect(endpoint, part.partner.swap(Address{}));
    part.partner.meet();
    next_ending(endpoint.connect_evd);
    next_completion(endpoint.recv_evd, DAT_DTO_ERR_FLUSHED);
    return;
  }
  Child victim([](const Channel& server) {
    Adapter adapter(adapter_name());
    const Listener listener = adapter.listen();
    server.send(listener.address);
    accept(adapter.endpoint(), listener);
    server.notify();
    server.await();
  });
  part.partner.swap(victim.channel().receive<Address>());
  victim.channel().await();
  part.partner.meet();
  victim.kill();
}

}  // namespace

std::span<const Scenario> all_scenarios() {
  static constexpr std::array scenarios{
      Scenario{"PrivateDataTravelsBothWays", private_data},
      Scenario{"ARejectCarriesItsData", reject},
      Scenario{"AQualifierWithoutAListenerRefuses", no_listener},
      Scenario{"SendsOfEverySizeCrossBothWays", sends_of_every_size},
      Scenario{"AStreamKeepsItsOrder", stream_in_order},
      Scenario{"ASendWaitsForItsReceive", late_receive, &feature::sends_wait},
      Scenario{"AMessageThatIsTooLongEndsTheConnection", message_too_long},
      Scenario{"WritesLandBeforeALaterSend", writes_before_a_send},
      Scenario{"AWriteLandsWhileItsTargetMakesNoCall", write_to_a_quiet_target},
      Scenario{"ReadsOfEverySize", reads},
      Scenario{"AFreedKeyEndsTheConnection", freed_key},
      Scenario{"AtomicsCount", atomics, &feature::fetch_and_add},
      Scenario{"OneSrqServesSeveralConnections", shared_queue, &feature::srqs},
      Scenario{"AGracefulDisconnectLosesNoMessage", graceful_disconnect},
      Scenario{"AnAbruptDisconnectFlushesBothEnds", abrupt_disconnect},
      Scenario{"AKilledPeerEndsTheConnection", killed_peer},
  };
  return scenarios;
}

}  // namespace conformance
