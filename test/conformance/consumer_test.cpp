// The habits of real middleware: NetPIPE, MVAPICH2, Open MPI and pscom.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

#include "test/conformance/fixture.hpp"
#include "test/conformance/mapping.hpp"
#include "test/support/background.hpp"

namespace conformance {
namespace {

class Consumers : public TwoSides {
 protected:
  /// Listens on the first free qualifier from `first`, as pscom does, and connects to it.
  void check_qualifier(DAT_CONN_QUAL first) {
    prepare();
    Listener listener{.evd = server_side.evd(DAT_EVD_CR_FLAG),
                      .address = server_side.address(first)};
    const auto listen = [&] {
      return dat_psp_create(server_side.ia(), listener.address.qualifier, listener.evd, {},
                            &listener.psp);
    };
    DAT_RETURN code = listen();
    for (int tries = 0; code == DAT_CONN_QUAL_IN_USE && tries < 1024; ++tries) {
      ++listener.address.qualifier;
      code = listen();
    }
    must(code);
    start_connect(client, listener.address);
    const auto arrival =
        next_event(listener.evd, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data;
    EXPECT_EQ(arrival.conn_qual, listener.address.qualifier);
    EXPECT_EQ(arrival.sp_handle.psp_handle, listener.psp);
    must(dat_cr_accept(arrival.cr_handle, server.handle, 0, nullptr));
    await_established(client);
    await_established(server);
  }

  void check_rdma() {
    const Buffer near = client_side.buffer(256 * kib);
    const Buffer far = server_side.buffer(128 * kib);
    near.slice(0, far.size()).fill(1);
    client.write(near.slice(0, far.size()), far.remote(), 0);
    client.read(near.slice(far.size(), far.size()), far.remote(), 1,
                DAT_COMPLETION_BARRIER_FENCE_FLAG);
    expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, 2);
    EXPECT_TRUE(near.slice(far.size(), far.size()).holds(1));
  }
};

TEST_F(Consumers, ListEightAdaptersWhateverThereAre) {
  std::array<DAT_PROVIDER_INFO, 8> entries{};
  std::array<DAT_PROVIDER_INFO*, 8> pointers{};
  for (std::size_t i = 0; i < entries.size(); ++i) pointers.at(i) = &entries.at(i);
  for (const DAT_COUNT room : {1, 8}) {
    DAT_COUNT listed = 0;
    must(dat_registry_list_providers(room, &listed, pointers.data()));
    EXPECT_TRUE(listed >= 1 && listed <= room) << listed;
    EXPECT_STRNE(entries[0].ia_name, "");
  }
}

TEST_F(Consumers, SizeTheirQueuesFromTheIasAttributes) {
  const DAT_IA_ATTR& limits = client_side.limits();
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_message_size = limits.max_message_size;
  attributes.max_rdma_size = limits.max_rdma_size;
  attributes.max_recv_iov = attributes.max_request_iov = limits.max_iov_segments_per_dto;
  connect(attributes, attributes);
  must(dat_evd_resize(server.recv_evd, std::min(limits.max_evd_qlen, 2 * limits.max_dto_per_ep)));
  exchange();
}

TEST_F(Consumers, ZeroFillAttributesAndStillUseRdma) {
  const DAT_EP_ATTR sparse{.max_recv_dtos = 10,
                           .max_request_dtos = 10,
                           .max_recv_iov = 1,
                           .max_request_iov = 1,
                           .max_rdma_read_in = 4,
                           .max_rdma_read_out = 4};
  connect(sparse, sparse);
  check_rdma();
  exchange();
  connect({}, {});
  exchange();
}

TEST_F(Consumers, AskFor50000OperationsOnSmallEvds) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_recv_dtos = attributes.max_request_dtos =
      std::min(50000, client_side.limits().max_dto_per_ep);
  connect(attributes, attributes);
  const auto count = static_cast<std::uint64_t>(
      std::min(attributes.max_recv_dtos, 4 * query_evd(server.recv_evd).evd_qlen));
  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
  for (std::uint64_t id = 0; id < count; ++id) server.recv(into, id);
  for (std::uint64_t id = 0; id < count; ++id) client.send(from, id);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, 0, count);
  expect_completions(server.recv_evd, DAT_DTO_SUCCESS, 0, count);
}

TEST_F(Consumers, QueryTheDefaultsEditThemAndPassThemBack) {
  prepare();
  must(dat_ep_create(client_side.ia(), client_side.pz(), client.recv_evd, client.request_evd,
                     client.connect_evd, nullptr, &client.handle));
  DAT_EP_ATTR attributes = client.query().ep_attr;
  must(dat_ep_free(client.handle));
  attributes.max_recv_dtos = 300;
  attributes.max_request_dtos = 500;
  connect(attributes, attributes);
  check_rdma();
}

TEST_F(Consumers, SuppressAndUnsignalNearlyEverySend) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.max_request_dtos = 16;
  connect(attributes);
  const Buffer from = client_side.buffer(8);
  const Buffer into = server_side.buffer(8);
  // Many more than the queue holds, and never a completion to say that a slot is free.
  for (int i = 0; i < 200; ++i) {
    server.recv(into);
    DAT_LMR_TRIPLET segment = from.local();
    constexpr auto flags = static_cast<DAT_COMPLETION_FLAGS>(DAT_COMPLETION_SUPPRESS_FLAG |
                                                             DAT_COMPLETION_UNSIGNALLED_FLAG);
    // An acknowledgement, which frees a slot, can lag behind the message.
    eventually(
        [&] { return dat_ep_post_send(client.handle, 1, &segment, {}, flags) == DAT_SUCCESS; });
    next_success(server.recv_evd);
  }
  must_be_empty(client.request_evd);
}

TEST_F(Consumers, DeclareUnsignalledAndPostWithDefaults) {
  DAT_EP_ATTR attributes = modest_attributes();
  attributes.recv_completion_flags = attributes.request_completion_flags =
      DAT_COMPLETION_UNSIGNALLED_FLAG;
  connect(attributes, attributes);
  exchange();
  check_rdma();
}

TEST_F(Consumers, UseAPidAsQualifier) {
  check_qualifier(1040);
  check_qualifier(700);
  check_qualifier(1024 + 4'000'000 + static_cast<DAT_CONN_QUAL>(getpid()));
}

TEST_F(Consumers, KeepAQualifierInSixteenBitsAndOverwriteThePort) {
  prepare();
  Listener listener = server_side.listen();
  EXPECT_LE(listener.address.qualifier, 0xffffU);
  listener.address.host.sin6_port = htons(9);
  start_connect(client, listener.address);
  accept(server, listener);
}

TEST_F(Consumers, SendOnlySixteenBytesOfAnAddress) {
  prepare();
  Listener listener = server_side.listen();
  const std::size_t known =
      listener.address.host.sin6_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  // On the heap, so that AddressSanitizer sees a read past the end.
  const Bytes copy = client_side.memory(known);
  std::memcpy(copy.data(), &listener.address.host, known);
  must(dat_ep_connect(client.handle, reinterpret_cast<sockaddr*>(copy.data()),
                      listener.address.qualifier, DAT_TIMEOUT_INFINITE, 0, nullptr, {}, {}));
  std::memset(copy.data(), 0xff, known);
  accept(server, listener);
  await_established(client);
}

TEST_F(Consumers, ReadPrivateDataLongAfterItsEvent) {
  prepare();
  const Listener listener = server_side.listen();
  std::string rank = "rank 1";
  start_connect(client, listener.address, "rank 0");
  must(dat_cr_accept(next_request(listener.evd), server.handle, 6, rank.data()));
  rank = "erased";
  const auto reply = next_event(client.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED)
                         .event_data.connect_event_data;
  must(dat_ep_disconnect(client.handle, abrupt));
  next_ending(client.connect_evd);
  connect();
  expect_private_data(reply.private_data, reply.private_data_size, "rank 1");
}

// The flag is the last byte, the last four, or the fourth from the end; the body may have any size.
TEST_F(Consumers, PollAFlagAtTheEndOfAnUnalignedWrite) {
  connect();
  for (const std::size_t size : {5U, 12U, 77U, 4099U, 70001U}) {
    const Buffer from = client_side.buffer(size);
    const Buffer slot = server_side.buffer(size + 3).slice(3, size);
    from.fill(size);
    client.write(from, slot.remote(), 0, DAT_COMPLETION_SUPPRESS_FLAG);
    const std::atomic_ref flag(slot.bytes.back());
    DAT_EVENT event{};
    eventually([&] {
      expect_code(dat_evd_dequeue(server.recv_evd, &event), DAT_QUEUE_EMPTY);
      return flag.load() != 0;
    });
    publish(server_side, slot);
    EXPECT_TRUE(slot.holds(size)) << size;
  }
}

TEST_F(Consumers, RegisterABufferTwiceWithNullOutputs) {
  connect();
  const Buffer first = server_side.buffer(64);
  Buffer second = first;
  must(dat_lmr_create(server_side.ia(), DAT_MEM_TYPE_VIRTUAL, {first.bytes.data()}, first.size(),
                      server_side.pz(), DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &second.lmr,
                      &second.lmr_context, nullptr, nullptr, nullptr));
  must(dat_lmr_free(first.lmr));
  server.recv(second);
  client.send(client_side.buffer(64));
  next_success(server.recv_evd);
}

TEST_F(Consumers, FreeAnLmrAfterUnmappingIt) {
  DAT_LMR_HANDLE lmr = server_side.register_memory(Mapping(64 * kib, MAP_PRIVATE).bytes()).lmr;
  must(dat_lmr_free(lmr));
}

TEST_F(Consumers, RegisterNewPagesAtAStaleAddress) {
  connect();
  const Mapping memory(256 * kib, MAP_PRIVATE);
  const Buffer stale = client_side.register_memory(memory.bytes());
  stale.fill(1);
  memory.replace();
  const Buffer fresh = client_side.register_memory(memory.bytes());
  const Buffer into = server_side.buffer(fresh.size());
  fresh.fill(2);
  for (const Buffer& from : {fresh, stale}) {
    server.recv(into);
    client.send(from);
    next_success(client.request_evd);
    next_success(server.recv_evd);
    if (from.lmr == fresh.lmr) {
      EXPECT_TRUE(into.holds(2));
    }
  }
  for (const Buffer& buffer : {stale, fresh}) must(dat_lmr_free(buffer.lmr));
}

TEST_F(Consumers, FreeRingMemoryWhileConnected) {
  connect();
  {
    const Mapping ring(64 * kib, MAP_PRIVATE);
    const Buffer target = server_side.register_memory(ring.bytes());
    client.write(client_side.buffer(target.size()), target.remote());
    next_success(client.request_evd);
    exchange();
    must(dat_lmr_free(target.lmr));
  }
  exchange();
}

TEST_F(Consumers, SendAndPostOnEstablished) {
  require(feature::sends_wait);
  prepare();
  const Listener listener = server_side.listen();
  start_connect(client, listener.address);
  accept(server, listener);
  server.send(server_side.buffer(8));
  server.recv(server_side.buffer(8));
  await_established(client);
  must_be_empty(client.connect_evd, glance);
  client.recv(client_side.buffer(8));
  client.send(client_side.buffer(8));
  for (const Endpoint& endpoint : {client, server}) {
    next_success(endpoint.recv_evd);
    next_success(endpoint.request_evd);
  }
}

TEST_F(Consumers, ShareEvdsBetweenStreams) {
  DAT_EVD_HANDLE transfers = server_side.evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG, 16);
  Listener listener{.evd = server_side.evd(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, 16),
                    .address = server_side.address(0)};
  must(dat_psp_create_any(server_side.ia(), &listener.address.qualifier, listener.evd, {},
                          &listener.psp));
  for (int i = 0; i < 2; ++i) {
    client = client_side.endpoint();
    server = server_side.endpoint_on(
        {.recv_evd = transfers, .request_evd = transfers, .connect_evd = listener.evd});
    start_connect(client, listener.address);
    accept(server, listener);
    await_established(client);
    exchange();
    client.recv(client_side.buffer(8));
    server.send(server_side.buffer(8));
    EXPECT_EQ(next_success(transfers).ep_handle, server.handle);
  }
}

TEST_F(Consumers, KeepAThreadInAnEndlessWait) {
  connect();
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  Background waiter(
      [&] { return dat_evd_wait(server.connect_evd, DAT_TIMEOUT_INFINITE, 1, &event, &more); });
  waiter.await_sleep();
  for (int i = 0; i < 20; ++i) exchange();
  must(dat_ep_disconnect(client.handle, graceful));
  must(waiter.result());
  EXPECT_EQ(event.event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Consumers, ForkWhileConnected) {
  connect();
  const Buffer from = client_side.buffer(100);
  const Buffer target = server_side.buffer(100);
  const pid_t child = fork();
  if (child == 0) _exit(target.is_zero() ? 0 : 1);
  int status = -1;
  must_syscall(waitpid(child, &status, 0), "waitpid");
  EXPECT_EQ(status, 0);
  from.fill(1);
  client.write(from, target.remote());
  next_success(client.request_evd);
  exchange();
  EXPECT_TRUE(target.holds(1));
}

TEST_F(Consumers, DisconnectFromBothSidesAtOnce) {
  for (const DAT_CLOSE_FLAGS flags : {graceful, graceful, graceful, abrupt, abrupt}) {
    connect();
    exchange();
    Background other([&] { return dat_ep_disconnect(server.handle, flags); });
    must(dat_ep_disconnect(client.handle, flags));
    must(other.result());
    for (const Endpoint& endpoint : {client, server})
      next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
    for (const Endpoint& endpoint : {client, server}) must_be_empty(endpoint.connect_evd);
  }
}

TEST_F(Consumers, FreeInTheWrongOrderAndIgnoreTheErrors) {
  connect();
  for (DAT_EVD_HANDLE evd :
       {server.recv_evd, server.request_evd, server.connect_evd, server_side.async_evd()}) {
    expect_type(dat_evd_free(evd), DAT_INVALID_STATE);
  }
  expect_type(dat_pz_free(server_side.pz()), DAT_INVALID_STATE);
  expect_type(server_side.close(graceful), DAT_INVALID_STATE);
  exchange();
  must(server_side.close());
  next_ending(client.connect_evd);
}

TEST_F(Consumers, NeverLookAtTheConnectionEvd) {
  prepare();
  const Listener listener = server_side.listen();
  server.recv(server_side.buffer(8));
  start_connect(client, listener.address);
  must(dat_cr_accept(next_request(listener.evd), server.handle, 0, nullptr));
  await_established(client);
  client.send(client_side.buffer(8));
  next_success(server.recv_evd);
  next_event(server.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
}

// pscom leaves the first open's async EVD in the variable, even after closing that IA.
TEST_F(Consumers, ReuseOneAsyncEvdVariableAcrossOpens) {
  std::string name = adapter_name();
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE first = DAT_HANDLE_NULL;
  DAT_IA_HANDLE second = DAT_HANDLE_NULL;
  must(dat_ia_open(name.data(), 8, &evd, &first));
  must(dat_ia_open(name.data(), 8, &evd, &second));
  must(dat_ia_close(first, abrupt));
  must(dat_ia_close(second, abrupt));
  must(dat_ia_open(name.data(), 8, &evd, &first));
  must(dat_ia_close(first, graceful));
}

}  // namespace
}  // namespace conformance
