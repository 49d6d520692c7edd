// Every call of DAT 1.2, for its effect and for its errors in that version's codes.
#include <dat/dat_registry.h>
#include <dat/udat.h>

#include <array>
#include <cstring>
#include <numeric>

#include "test/dat/environment.hpp"
#include "test/dat/matchers.hpp"

extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* other);

namespace dat_test {
namespace {

// Programs that were built for 1.2 depend on these.
static_assert(sizeof(DAT_LMR_TRIPLET) == 24 && offsetof(DAT_LMR_TRIPLET, virtual_address) == 8);
static_assert(sizeof(DAT_RMR_TRIPLET) == 24 && offsetof(DAT_RMR_TRIPLET, segment_length) == 16);
static_assert(sizeof(DAT_EVENT) == 48 &&
              offsetof(DAT_DTO_COMPLETION_EVENT_DATA, transfered_length) == 24);
static_assert(sizeof(DAT_EP_ATTR) == 104 && offsetof(DAT_EP_ATTR, qos) == 24);
static_assert(sizeof(DAT_EP_PARAM) == 192 && offsetof(DAT_EP_PARAM, ep_attr) == 88);
static_assert(sizeof(DAT_IA_ATTR) == 688 && offsetof(DAT_IA_ATTR, num_transport_attr) == 660);
static_assert(sizeof(DAT_PROVIDER_ATTR) == 504 && sizeof(DAT_PROVIDER) == 560);
static_assert(sizeof(DAT_LMR_PARAM) == 80 && offsetof(DAT_LMR_PARAM, lmr_context) == 52);
static_assert(sizeof(DAT_RMR_PARAM) == 48 && sizeof(DAT_CNO_PARAM) == 24);
static_assert(DAT_INVALID_ARG1 == 36 && DAT_PRIVILEGES_READ == 87 && DAT_NAME_NOT_REGISTERED == 98);
static_assert(DAT_NOT_IMPLEMENTED == 0xffff0000 && DAT_SRQ_STATE_OPERATIONAL == 0);
static_assert(DAT_EP_FIELD_PZ_HANDLE == 0x40 && DAT_LMR_FIELD_LMR_CONTEXT == 0x40);

constexpr DAT_TIMEOUT patience = 30'000'000;
constexpr auto plain = DAT_COMPLETION_DEFAULT_FLAG;

/// A structure with a guard behind it: the 2.0 one is often longer.
template <class T>
struct Guarded {
  ~Guarded() { EXPECT_EQ(guard, (std::array<char, 128>{})); }
  T value{};
  std::array<char, 128> guard{};
};

struct Side {
  DAT_EP_HANDLE ep;
  DAT_EVD_HANDLE transfers;
  DAT_EVD_HANDLE connection;
};

class Dat12 : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(ok(dat_ia_open("tcp", 8, &async_evd_, &ia_)));
    ASSERT_TRUE(ok(dat_ia_query(ia_, nullptr, DAT_IA_FIELD_ALL, &limits_, 0, nullptr)));
    ASSERT_TRUE(ok(dat_pz_create(ia_, &pz_)));
    ASSERT_TRUE(
        ok(dat_lmr_create(ia_, DAT_MEM_TYPE_VIRTUAL, {memory_.data()}, memory_.size(), pz_,
                          DAT_MEM_PRIV_ALL_FLAG, &lmr_, &key_, &remote_key_, nullptr, nullptr)));
    std::iota(memory_.begin(), memory_.begin() + 256, 0);
    requests_ = evd(DAT_EVD_CR_FLAG);
    ASSERT_TRUE(ok(dat_psp_create_any(ia_, &qualifier_, requests_, DAT_PSP_CONSUMER_FLAG, &psp_)));
    client_ = side();
    server_ = side();
  }
  void TearDown() override { EXPECT_TRUE(ok(dat_ia_close(ia_, DAT_CLOSE_ABRUPT_FLAG))); }

  DAT_EVD_HANDLE evd(int flags, DAT_CNO_HANDLE cno = DAT_HANDLE_NULL) {
    DAT_EVD_HANDLE made = DAT_HANDLE_NULL;
    EXPECT_TRUE(ok(dat_evd_create(ia_, 16, cno, static_cast<DAT_EVD_FLAGS>(flags), &made)));
    return made;
  }

  Side side(const DAT_EP_ATTR* attributes = nullptr) {
    Side made{nullptr, evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG), evd(DAT_EVD_CONNECTION_FLAG)};
    EXPECT_TRUE(ok(dat_ep_create(ia_, pz_, made.transfers, made.transfers, made.connection,
                                 attributes, &made.ep)));
    return made;
  }

  static DAT_EP_PARAM query(const Side& of) {
    Guarded<DAT_EP_PARAM> found;
    EXPECT_TRUE(ok(dat_ep_query(of.ep, DAT_EP_FIELD_ALL, &found.value)));
    return found.value;
  }

  static DAT_EVENT_DATA await(DAT_EVD_HANDLE on, DAT_EVENT_NUMBER expected) {
    Guarded<DAT_EVENT> event;
    DAT_COUNT more = 0;
    EXPECT_TRUE(ok(dat_evd_wait(on, patience, 1, &event.value, &more)));
    EXPECT_EQ(event.value.event_number, expected);
    EXPECT_EQ(event.value.evd_handle, on);
    return event.value.event_data;
  }

  static DAT_VLEN await_transfer(const Side& on, DAT_UINT64 cookie) {
    const auto done = await(on.transfers, DAT_DTO_COMPLETION_EVENT).dto_completion_event_data;
    EXPECT_EQ(done.status, DAT_DTO_SUCCESS);
    EXPECT_EQ(done.ep_handle, on.ep);
    EXPECT_EQ(done.user_cookie.as_64, cookie);
    return done.transfered_length;
  }

  DAT_RETURN start_connect(const Side& from, DAT_CONN_QUAL to, std::string data = "") {
    return dat_ep_connect(from.ep, limits_.ia_address_ptr, to, patience,
                          static_cast<DAT_COUNT>(data.size()), data.data(), DAT_QOS_BEST_EFFORT,
                          DAT_CONNECT_DEFAULT_FLAG);
  }

  DAT_CR_ARRIVAL_EVENT_DATA next_request() {
    return await(requests_, DAT_CONNECTION_REQUEST_EVENT).cr_arrival_event_data;
  }

  void accept(const Side& from, const Side& on) {
    ASSERT_TRUE(ok(dat_cr_accept(next_request().cr_handle, on.ep, 0, nullptr)));
    await(from.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
    await(on.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  void connect() {
    ASSERT_TRUE(ok(start_connect(client_, qualifier_)));
    accept(client_, server_);
  }

  DAT_VADDR address(std::size_t offset) { return reinterpret_cast<DAT_VADDR>(&memory_.at(offset)); }
  DAT_LMR_TRIPLET local(std::size_t offset, DAT_VLEN length) {
    return {key_, 0xdead, address(offset), length};
  }
  bool copied(std::size_t from, std::size_t to, std::size_t length) {
    return std::memcmp(&memory_.at(from), &memory_.at(to), length) == 0;
  }

  const DatConf conf_{entry("old", "u1.2") + entry("new")};
  std::array<std::uint8_t, 4096> memory_{};
  DAT_IA_ATTR limits_{};
  DAT_HANDLE ia_{}, async_evd_{}, pz_{}, lmr_{}, psp_{}, requests_{};
  DAT_LMR_CONTEXT key_ = 0;
  DAT_RMR_CONTEXT remote_key_ = 0;
  DAT_CONN_QUAL qualifier_ = 0;
  Side client_{}, server_{};
};

TEST_F(Dat12, Adapters) {
  std::array<DAT_PROVIDER_INFO, 2> infos{};
  std::array list{&infos[0], &infos[1]};
  DAT_COUNT count = 0;
  EXPECT_TRUE(ok(dat_registry_list_providers(2, &count, list.data())));
  EXPECT_STREQ(infos[0].ia_name, "old");
  EXPECT_EQ(infos[0].dapl_version_minor, 2U);
  EXPECT_STRNE(infos[1].ia_name, "new");
  EXPECT_TRUE(refuses_argument(dat_registry_list_providers(0, &count, nullptr), 1));
  DAT_HANDLE other = DAT_HANDLE_NULL;
  EXPECT_TRUE(fails(dat_ia_open("none", 8, &other, &other), DAT_PROVIDER_NOT_FOUND,
                    DAT_NAME_NOT_REGISTERED));
  EXPECT_TRUE(fails(dat_ia_close(ia_, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
                    DAT_INVALID_STATE_IA_IN_USE));
  EXPECT_TRUE(ok(dats_get_ia_handle(ia_, &other)));
  EXPECT_EQ(other, ia_);
  EXPECT_TRUE(refuses_handle(dats_get_ia_handle(pz_, &other), DAT_INVALID_HANDLE_IA));

  Guarded<DAT_PROVIDER_ATTR> provider;
  EXPECT_TRUE(ok(dat_ia_query(ia_, &other, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &provider.value)));
  EXPECT_EQ(other, async_evd_);
  EXPECT_EQ(provider.value.dapl_version_major, 1U);
  EXPECT_EQ(provider.value.dapl_version_minor, 2U);
  EXPECT_GE(provider.value.max_private_data_size, 64);
  EXPECT_EQ(provider.value.srq_supported, DAT_TRUE);
  ASSERT_GT(provider.value.num_provider_specific_attr, 0);
  EXPECT_STRNE(provider.value.provider_specific_attr[0].name, "");
  EXPECT_STREQ(limits_.adapter_name, "tcp");
  EXPECT_GE(limits_.max_dto_per_ep, 50'000);
  EXPECT_GE(limits_.max_message_size, 1U << 30);
  EXPECT_LE(limits_.max_message_size, 0xffffffffU);
  EXPECT_TRUE(
      refuses_argument(dat_ia_query(ia_, nullptr, DAT_IA_FIELD_ALL, nullptr, 0, nullptr), 4));
}

TEST_F(Dat12, ContextsAndZones) {
  DAT_CONTEXT context{};
  DAT_HANDLE_TYPE type{};
  DAT_PZ_PARAM zone{};
  EXPECT_TRUE(ok(dat_set_consumer_context(pz_, {.as_64 = 77})));
  EXPECT_TRUE(ok(dat_get_consumer_context(pz_, &context)));
  EXPECT_EQ(context.as_64, 77U);
  EXPECT_TRUE(ok(dat_get_handle_type(pz_, &type)));
  EXPECT_EQ(type, DAT_HANDLE_TYPE_PZ);
  EXPECT_TRUE(ok(dat_pz_query(pz_, DAT_PZ_FIELD_ALL, &zone)));
  EXPECT_EQ(zone.ia_handle, ia_);
  EXPECT_TRUE(refuses_handle(dat_set_consumer_context(nullptr, context), DAT_INVALID_HANDLE1));
  EXPECT_TRUE(refuses_argument(dat_get_consumer_context(pz_, nullptr), 2));
  EXPECT_TRUE(refuses_argument(dat_get_handle_type(pz_, nullptr), 2));
  EXPECT_TRUE(refuses_argument(dat_pz_create(ia_, nullptr), 2));
  EXPECT_TRUE(refuses_argument(dat_pz_query(pz_, DAT_PZ_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(fails(dat_pz_free(pz_), DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE));
  DAT_PZ_HANDLE spare = DAT_HANDLE_NULL;
  EXPECT_TRUE(ok(dat_pz_create(ia_, &spare)));
  EXPECT_TRUE(ok(dat_pz_free(spare)));
  EXPECT_TRUE(refuses_handle(dat_pz_free(spare), DAT_INVALID_HANDLE_PZ));
}

TEST_F(Dat12, Evds) {
  DAT_EVD_HANDLE software = evd(DAT_EVD_SOFTWARE_FLAG);
  const DAT_EVENT posted{DAT_SOFTWARE_EVENT, nullptr, {.software_event_data = {this}}};
  Guarded<DAT_EVENT> event;
  DAT_COUNT more = 0;
  EXPECT_TRUE(returns(dat_evd_dequeue(software, &event.value), DAT_QUEUE_EMPTY));
  EXPECT_TRUE(returns(dat_evd_wait(software, 0, 1, &event.value, &more), DAT_TIMEOUT_EXPIRED));
  EXPECT_TRUE(ok(dat_evd_post_se(software, &posted)));
  EXPECT_TRUE(ok(dat_evd_resize(software, 100)));
  EXPECT_TRUE(refuses_argument(dat_evd_dequeue(software, nullptr), 2));
  EXPECT_TRUE(refuses_argument(dat_evd_wait(software, 0, 1, nullptr, &more), 4));
  EXPECT_TRUE(ok(dat_evd_set_unwaitable(software)));
  EXPECT_TRUE(fails(dat_evd_wait(software, 0, 1, &event.value, &more), DAT_INVALID_STATE,
                    DAT_INVALID_STATE_EVD_UNWAITABLE));
  EXPECT_TRUE(ok(dat_evd_clear_unwaitable(software)));
  EXPECT_TRUE(ok(dat_evd_dequeue(software, &event.value)));
  EXPECT_EQ(event.value.event_data.software_event_data.pointer, this);

  DAT_EVD_PARAM found{};
  EXPECT_TRUE(ok(dat_evd_disable(software)));
  EXPECT_TRUE(ok(dat_evd_query(software, DAT_EVD_FIELD_ALL, &found)));
  EXPECT_GE(found.evd_qlen, 100);
  EXPECT_EQ(found.evd_state & 0xf, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_WAITABLE);
  EXPECT_TRUE(ok(dat_evd_enable(software)));
  EXPECT_TRUE(ok(dat_evd_query(software, DAT_EVD_FIELD_ALL, &found)));
  EXPECT_EQ(found.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);

  EXPECT_TRUE(refuses_argument(dat_evd_post_se(software, nullptr), 2));
  EXPECT_TRUE(refuses_argument(dat_evd_resize(software, -1), 2));
  EXPECT_TRUE(refuses_argument(dat_evd_query(software, DAT_EVD_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(
      refuses_argument(dat_evd_create(ia_, -1, nullptr, DAT_EVD_DTO_FLAG, &found.cno_handle), 2));
  EXPECT_TRUE(fails(dat_evd_free(requests_), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
  EXPECT_TRUE(ok(dat_evd_free(software)));
  for (auto* call : {dat_evd_enable, dat_evd_disable, dat_evd_set_unwaitable,
                     dat_evd_clear_unwaitable, dat_evd_free}) {
    EXPECT_TRUE(refuses_handle(call(software), DAT_INVALID_HANDLE1));
  }
}

TEST_F(Dat12, Cnos) {
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  Guarded<DAT_CNO_PARAM> found;
  const DAT_OS_WAIT_PROXY_AGENT agent{this, [](void*, DAT_EVD_HANDLE) {}};
  ASSERT_TRUE(ok(dat_cno_create(ia_, agent, &cno)));
  EXPECT_TRUE(ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &found.value)));
  EXPECT_EQ(found.value.ia_handle, ia_);
  EXPECT_EQ(found.value.agent.instance_data, this);
  EXPECT_EQ(found.value.agent.proxy_agent_func, agent.proxy_agent_func);
  EXPECT_TRUE(ok(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL)));
  EXPECT_TRUE(ok(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, &found.value)));
  EXPECT_EQ(found.value.agent.proxy_agent_func, nullptr);

  DAT_EVD_HANDLE software = evd(DAT_EVD_SOFTWARE_FLAG);
  DAT_EVD_HANDLE triggered = DAT_HANDLE_NULL;
  const DAT_EVENT posted{DAT_SOFTWARE_EVENT};
  EXPECT_TRUE(ok(dat_evd_modify_cno(software, cno)));
  EXPECT_TRUE(ok(dat_evd_post_se(software, &posted)));
  EXPECT_TRUE(ok(dat_cno_wait(cno, patience, &triggered)));
  EXPECT_EQ(triggered, software);

  EXPECT_TRUE(refuses_argument(dat_cno_create(ia_, agent, nullptr), 3));
  EXPECT_TRUE(refuses_argument(dat_cno_query(cno, DAT_CNO_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(refuses_argument(dat_cno_wait(cno, 0, nullptr), 3));
  EXPECT_TRUE(refuses_handle(dat_evd_modify_cno(software, pz_), DAT_INVALID_HANDLE_CNO));
  EXPECT_TRUE(fails(dat_cno_free(cno), DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE));
  EXPECT_TRUE(ok(dat_evd_free(software)));
  EXPECT_TRUE(ok(dat_cno_free(cno)));
  EXPECT_TRUE(refuses_handle(dat_cno_modify_agent(cno, agent), DAT_INVALID_HANDLE_CNO));
}

TEST_F(Dat12, EndpointAttributesGoBothWays) {
  DAT_EP_ATTR wanted = query(client_).ep_attr;
  wanted.max_message_size = 12345;
  wanted.max_rdma_size = 54321;
  wanted.max_recv_dtos = 33;
  wanted.max_request_dtos = 44;
  wanted.max_rdma_read_in = 2;
  wanted.max_rdma_read_out = 3;
  const Side made = side(&wanted);
  DAT_EP_PARAM found = query(made);
  EXPECT_EQ(found.ep_attr.max_message_size, 12345U);
  EXPECT_EQ(found.ep_attr.max_rdma_size, 54321U);
  EXPECT_EQ(found.ep_attr.max_recv_dtos, 33);
  EXPECT_EQ(found.ep_attr.max_request_dtos, 44);
  EXPECT_EQ(found.ep_attr.max_rdma_read_in, 2);
  EXPECT_EQ(found.ep_attr.max_rdma_read_out, 3);
  EXPECT_EQ(found.pz_handle, pz_);
  EXPECT_EQ(found.connect_evd_handle, made.connection);

  // These bits have other meanings in 2.0.
  found.recv_evd_handle = found.request_evd_handle = server_.transfers;
  found.ep_attr.max_recv_dtos = 55;
  EXPECT_TRUE(ok(dat_ep_modify(
      made.ep, DAT_EP_FIELD_RECV_EVD_HANDLE | DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &found)));
  EXPECT_EQ(query(made).recv_evd_handle, server_.transfers);
  EXPECT_EQ(query(made).request_evd_handle, made.transfers);
  EXPECT_EQ(query(made).ep_attr.max_recv_dtos, 55);
  EXPECT_TRUE(ok(dat_ep_modify(made.ep, DAT_EP_FIELD_PZ_HANDLE, &found)));
  EXPECT_TRUE(refuses_argument(dat_ep_modify(made.ep, DAT_EP_FIELD_SRQ_HANDLE, &found), 2));
  EXPECT_TRUE(refuses_argument(dat_ep_modify(made.ep, 0x800, &found), 2));
  EXPECT_TRUE(refuses_argument(dat_ep_modify(made.ep, DAT_EP_FIELD_PZ_HANDLE, nullptr), 3));
  EXPECT_TRUE(refuses_argument(dat_ep_query(made.ep, DAT_EP_FIELD_ALL, nullptr), 3));

  wanted.max_recv_dtos = limits_.max_dto_per_ep + 1;
  DAT_EP_HANDLE none = DAT_HANDLE_NULL;
  EXPECT_TRUE(
      refuses_argument(dat_ep_create(ia_, pz_, nullptr, nullptr, nullptr, &wanted, &none), 6));
  EXPECT_TRUE(ok(dat_ep_free(made.ep)));
  EXPECT_TRUE(refuses_handle(dat_ep_free(made.ep), DAT_INVALID_HANDLE_EP));
}

TEST_F(Dat12, ConnectRejectResetAcceptAndDisconnect) {
  ASSERT_TRUE(ok(start_connect(client_, qualifier_, "hello")));
  EXPECT_TRUE(fails(start_connect(client_, qualifier_), DAT_INVALID_STATE,
                    DAT_INVALID_STATE_EP_ACTCONNPENDING));
  const DAT_CR_ARRIVAL_EVENT_DATA request = next_request();
  EXPECT_EQ(request.sp_handle.psp_handle, psp_);
  EXPECT_EQ(request.conn_qual, qualifier_);
  DAT_CR_PARAM found{};
  ASSERT_TRUE(ok(dat_cr_query(request.cr_handle, DAT_CR_FIELD_ALL, &found)));
  EXPECT_EQ(std::string(static_cast<char*>(found.private_data), found.private_data_size), "hello");
  EXPECT_TRUE(refuses_argument(dat_cr_query(request.cr_handle, DAT_CR_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(refuses_argument(dat_cr_accept(request.cr_handle, server_.ep, -1, nullptr), 3));
  EXPECT_TRUE(ok(dat_cr_reject(request.cr_handle)));
  EXPECT_TRUE(refuses_handle(dat_cr_reject(request.cr_handle), DAT_INVALID_HANDLE_CR));
  EXPECT_EQ(
      await(client_.connection, DAT_CONNECTION_EVENT_PEER_REJECTED).connect_event_data.ep_handle,
      client_.ep);

  EXPECT_TRUE(ok(dat_ep_reset(client_.ep)));
  EXPECT_TRUE(fails(dat_ep_disconnect(client_.ep, DAT_CLOSE_DEFAULT), DAT_INVALID_STATE,
                    DAT_INVALID_STATE_EP_UNCONNECTED));
  connect();
  DAT_EP_STATE state{};
  EXPECT_TRUE(ok(dat_ep_get_status(client_.ep, &state, nullptr, nullptr)));
  EXPECT_EQ(state, DAT_EP_STATE_CONNECTED);
  EXPECT_TRUE(
      refuses_handle(dat_ep_get_status(pz_, &state, nullptr, nullptr), DAT_INVALID_HANDLE_EP));
  EXPECT_TRUE(fails(dat_ep_reset(client_.ep), DAT_INVALID_STATE, DAT_INVALID_STATE_EP_CONNECTED));

  const Side twin = side();
  EXPECT_TRUE(refuses_argument(
      dat_ep_dup_connect(twin.ep, client_.ep, 0, 0, nullptr, DAT_QOS_BEST_EFFORT), 3));
  ASSERT_TRUE(
      ok(dat_ep_dup_connect(twin.ep, client_.ep, patience, 0, nullptr, DAT_QOS_BEST_EFFORT)));
  accept(twin, side());
  EXPECT_TRUE(ok(dat_ep_disconnect(client_.ep, DAT_CLOSE_GRACEFUL_FLAG)));
  await(server_.connection, DAT_CONNECTION_EVENT_DISCONNECTED);
}

TEST_F(Dat12, ServicePoints) {
  DAT_HANDLE point = DAT_HANDLE_NULL;
  DAT_CONN_QUAL second = 0;
  DAT_PSP_PARAM found{};
  EXPECT_EQ(DAT_GET_TYPE(dat_psp_create(ia_, qualifier_, requests_, DAT_PSP_CONSUMER_FLAG, &point)),
            DAT_CONN_QUAL_IN_USE);
  EXPECT_TRUE(refuses_argument(
      dat_psp_create_any(ia_, nullptr, requests_, DAT_PSP_CONSUMER_FLAG, &point), 2));
  ASSERT_TRUE(ok(dat_psp_create_any(ia_, &second, requests_, DAT_PSP_CONSUMER_FLAG, &point)));
  EXPECT_TRUE(ok(dat_psp_free(point)));
  EXPECT_TRUE(refuses_handle(dat_psp_free(point), DAT_INVALID_HANDLE_PSP));
  ASSERT_TRUE(ok(dat_psp_create(ia_, second, requests_, DAT_PSP_CONSUMER_FLAG, &point)));
  EXPECT_TRUE(ok(dat_psp_query(point, DAT_PSP_FIELD_ALL, &found)));
  EXPECT_EQ(found.conn_qual, second);
  EXPECT_TRUE(refuses_argument(dat_psp_query(point, DAT_PSP_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(ok(dat_psp_free(point)));

  DAT_RSP_PARAM reserved{};
  EXPECT_TRUE(refuses_argument(dat_rsp_create(ia_, second, server_.ep, requests_, nullptr), 5));
  ASSERT_TRUE(ok(dat_rsp_create(ia_, second, server_.ep, requests_, &point)));
  EXPECT_TRUE(ok(dat_rsp_query(point, DAT_RSP_FIELD_ALL, &reserved)));
  EXPECT_EQ(reserved.ep_handle, server_.ep);
  EXPECT_TRUE(refuses_argument(dat_rsp_query(point, DAT_RSP_FIELD_ALL, nullptr), 3));

  ASSERT_TRUE(ok(start_connect(client_, qualifier_)));
  DAT_CR_HANDLE request = next_request().cr_handle;
  EXPECT_TRUE(refuses_argument(dat_cr_handoff(request, 1), 2));
  EXPECT_TRUE(ok(dat_cr_handoff(request, second)));
  EXPECT_EQ(next_request().conn_qual, second);
  EXPECT_TRUE(ok(dat_rsp_free(point)));
  EXPECT_TRUE(refuses_handle(dat_rsp_free(point), DAT_INVALID_HANDLE_RSP));
}

TEST_F(Dat12, SendsAndRdmaScatterAndGather) {
  std::array into{local(1000, 10), local(2000, 100)};
  std::array from{local(0, 20), local(20, 30)};
  ASSERT_TRUE(ok(dat_ep_post_recv(server_.ep, 2, into.data(), {.as_64 = 1}, plain)));
  ASSERT_TRUE(ok(dat_ep_post_recv(server_.ep, 0, nullptr, {.as_64 = 2}, plain)));
  DAT_COUNT held = 0;
  EXPECT_TRUE(ok(dat_ep_recv_query(server_.ep, &held, nullptr)));
  EXPECT_EQ(held, 2);
  connect();
  ASSERT_TRUE(ok(dat_ep_post_send(client_.ep, 2, from.data(), {.as_64 = 3}, plain)));
  ASSERT_TRUE(ok(dat_ep_post_send(client_.ep, 0, nullptr, {.as_64 = 4}, plain)));
  EXPECT_EQ(await_transfer(server_, 1), 50U);
  EXPECT_EQ(await_transfer(server_, 2), 0U);
  await_transfer(client_, 3);
  await_transfer(client_, 4);
  EXPECT_TRUE(copied(0, 1000, 10) && copied(10, 2000, 40));

  std::vector<DAT_LMR_TRIPLET> bytes;
  for (std::size_t i = 0; i < 256; ++i) bytes.push_back(local(255 - i, 1));
  const DAT_RMR_TRIPLET remote{remote_key_, 0xdead, address(3000), 256};
  DAT_LMR_TRIPLET back = local(3500, 256);
  ASSERT_TRUE(
      ok(dat_ep_post_rdma_write(client_.ep, 256, bytes.data(), {.as_64 = 5}, &remote, plain)));
  ASSERT_TRUE(ok(dat_ep_post_rdma_read(client_.ep, 1, &back, {.as_64 = 6}, &remote, plain)));
  await_transfer(client_, 5);
  EXPECT_EQ(await_transfer(client_, 6), 256U);
  for (std::size_t i = 0; i < 256; ++i) ASSERT_EQ(memory_[3500 + i], 255 - i);
}

TEST_F(Dat12, BadPosts) {
  connect();
  // Cut to 32 bits, this length would be valid.
  DAT_LMR_TRIPLET wrapping = local(0, (DAT_VLEN{1} << 32) + 8);
  DAT_LMR_TRIPLET good = local(0, 8);
  std::vector<DAT_LMR_TRIPLET> many(5000, local(0, 1));
  const DAT_RMR_TRIPLET remote{remote_key_, 0, address(0), wrapping.segment_length};
  EXPECT_TRUE(fails(dat_ep_post_send(client_.ep, 1, &wrapping, {}, plain), DAT_LENGTH_ERROR));
  EXPECT_TRUE(fails(dat_ep_post_rdma_write(client_.ep, 1, &wrapping, {}, &remote, plain),
                    DAT_LENGTH_ERROR));
  EXPECT_TRUE(
      fails(dat_ep_post_rdma_read(client_.ep, 1, &good, {}, &remote, plain), DAT_LENGTH_ERROR));
  EXPECT_TRUE(refuses_argument(dat_ep_post_send(client_.ep, -1, &good, {}, plain), 2));
  EXPECT_TRUE(refuses_argument(dat_ep_post_recv(client_.ep, 5000, many.data(), {}, plain), 2));
  EXPECT_TRUE(refuses_argument(dat_ep_post_recv(client_.ep, 1, nullptr, {}, plain), 3));
  EXPECT_TRUE(
      refuses_argument(dat_ep_post_rdma_write(client_.ep, 1, &good, {}, nullptr, plain), 5));
  EXPECT_TRUE(
      refuses_handle(dat_ep_post_send(nullptr, 1, &good, {}, plain), DAT_INVALID_HANDLE_EP));
  EXPECT_TRUE(refuses_handle(dat_ep_recv_query(pz_, nullptr, nullptr), DAT_INVALID_HANDLE_EP));

  for (auto* sync : {dat_lmr_sync_rdma_read, dat_lmr_sync_rdma_write}) {
    many.back() = good;
    EXPECT_TRUE(ok(sync(ia_, many.data(), many.size())));
    many.back() = local(4000, 1000);
    EXPECT_TRUE(refuses_argument(sync(ia_, many.data(), many.size()), 2));
  }
}

TEST_F(Dat12, LmrsAndRmrs) {
  Guarded<DAT_LMR_PARAM> region;
  ASSERT_TRUE(ok(dat_lmr_query(lmr_, DAT_LMR_FIELD_ALL, &region.value)));
  EXPECT_EQ(region.value.region_desc.for_va, memory_.data());
  EXPECT_EQ(region.value.lmr_context, key_);
  EXPECT_EQ(region.value.rmr_context, remote_key_);
  EXPECT_EQ(region.value.registered_size, memory_.size());
  EXPECT_TRUE(refuses_argument(dat_lmr_query(lmr_, DAT_LMR_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(refuses_argument(
      dat_lmr_create(ia_, DAT_MEM_TYPE_VIRTUAL, {memory_.data()}, 8, pz_, DAT_MEM_PRIV_ALL_FLAG,
                     nullptr, nullptr, nullptr, nullptr, nullptr),
      7));

  connect();
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  DAT_RMR_CONTEXT key = 0;
  EXPECT_TRUE(refuses_argument(dat_rmr_create(pz_, nullptr), 2));
  ASSERT_TRUE(ok(dat_rmr_create(pz_, &rmr)));
  const auto bind = [&](const DAT_LMR_TRIPLET* range, int flags = 0) {
    return dat_rmr_bind(rmr, range, DAT_MEM_PRIV_REMOTE_READ_FLAG, server_.ep, {.as_64 = 9},
                        static_cast<DAT_COMPLETION_FLAGS>(flags), &key);
  };
  DAT_LMR_TRIPLET range = local(100, 50);
  EXPECT_TRUE(refuses_argument(bind(nullptr), 2));
  EXPECT_TRUE(refuses_argument(bind(&range, 0x4000), 6));
  ASSERT_TRUE(ok(bind(&range)));
  const auto bound =
      await(server_.transfers, DAT_RMR_BIND_COMPLETION_EVENT).rmr_completion_event_data;
  EXPECT_EQ(bound.rmr_handle, rmr);
  EXPECT_EQ(bound.user_cookie.as_64, 9U);
  EXPECT_EQ(bound.status, DAT_RMR_BIND_SUCCESS);

  const DAT_RMR_TRIPLET window{key, 0, address(100), 50};
  DAT_LMR_TRIPLET into = local(1000, 50);
  ASSERT_TRUE(ok(dat_ep_post_rdma_read(client_.ep, 1, &into, {.as_64 = 1}, &window, plain)));
  await_transfer(client_, 1);
  EXPECT_TRUE(copied(100, 1000, 50));
  Guarded<DAT_RMR_PARAM> found;
  ASSERT_TRUE(ok(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &found.value)));
  EXPECT_EQ(found.value.lmr_triplet.virtual_address, address(100));
  EXPECT_EQ(found.value.lmr_triplet.segment_length, 50U);
  EXPECT_EQ(found.value.rmr_context, key);
  EXPECT_TRUE(refuses_argument(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(fails(dat_lmr_free(lmr_), DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE));

  range.lmr_context = ~key_;
  EXPECT_EQ(DAT_GET_TYPE(bind(&range)), DAT_PRIVILEGES_VIOLATION);
  range.segment_length = 0;
  ASSERT_TRUE(ok(bind(&range)));
  await(server_.transfers, DAT_RMR_BIND_COMPLETION_EVENT);
  EXPECT_TRUE(ok(dat_lmr_free(lmr_)));
  EXPECT_TRUE(ok(dat_rmr_free(rmr)));
  EXPECT_TRUE(refuses_handle(dat_rmr_free(rmr), DAT_INVALID_HANDLE_RMR));
}

TEST_F(Dat12, SharedReceiveQueues) {
  DAT_SRQ_ATTR attributes{4, 1, DAT_SRQ_LW_DEFAULT};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  EXPECT_TRUE(refuses_argument(dat_srq_create(ia_, pz_, nullptr, &srq), 3));
  ASSERT_TRUE(ok(dat_srq_create(ia_, pz_, &attributes, &srq)));
  const DAT_EP_ATTR usual = query(server_).ep_attr;
  const auto create = [&](DAT_SRQ_HANDLE on) {
    return dat_ep_create_with_srq(ia_, pz_, server_.transfers, server_.transfers,
                                  server_.connection, on, &usual, &server_.ep);
  };
  EXPECT_TRUE(refuses_handle(create(pz_), DAT_INVALID_HANDLE_SRQ));
  ASSERT_TRUE(ok(create(srq)));
  EXPECT_EQ(query(server_).srq_handle, srq);

  DAT_LMR_TRIPLET into = local(1000, 64);
  DAT_LMR_TRIPLET from = local(0, 40);
  ASSERT_TRUE(ok(dat_srq_post_recv(srq, 1, &into, {.as_64 = 8})));
  EXPECT_TRUE(ok(dat_srq_resize(srq, 20)));
  EXPECT_TRUE(ok(dat_srq_set_lw(srq, 1)));
  Guarded<DAT_SRQ_PARAM> found;
  EXPECT_TRUE(ok(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &found.value)));
  EXPECT_EQ(found.value.srq_state, DAT_SRQ_STATE_OPERATIONAL);
  EXPECT_GE(found.value.max_recv_dtos, 20);
  EXPECT_EQ(found.value.available_dto_count, 1);
  EXPECT_EQ(found.value.low_watermark, 1);
  connect();
  ASSERT_TRUE(ok(dat_ep_post_send(client_.ep, 1, &from, {}, plain)));
  EXPECT_EQ(await_transfer(server_, 8), 40U);
  EXPECT_TRUE(copied(0, 1000, 40));

  EXPECT_TRUE(refuses_argument(dat_srq_post_recv(srq, 1, nullptr, {}), 3));
  EXPECT_TRUE(refuses_argument(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, nullptr), 3));
  EXPECT_TRUE(refuses_argument(dat_srq_resize(srq, -1), 2));
  EXPECT_TRUE(refuses_argument(dat_srq_set_lw(srq, 1 << 30), 2));
  EXPECT_TRUE(fails(dat_srq_free(srq), DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE));
  EXPECT_TRUE(ok(dat_ep_free(server_.ep)));
  EXPECT_TRUE(ok(dat_srq_free(srq)));
}

TEST_F(Dat12, AWatermarkRaisesAnAsyncEvent) {
  ASSERT_TRUE(ok(dat_ep_post_recv(server_.ep, 0, nullptr, {}, plain)));
  ASSERT_TRUE(ok(dat_ep_post_recv(server_.ep, 0, nullptr, {}, plain)));
  EXPECT_TRUE(refuses_argument(dat_ep_set_watermark(server_.ep, -5, DAT_WATERMARK_INFINITE), 2));
  EXPECT_TRUE(ok(dat_ep_set_watermark(server_.ep, 1, DAT_WATERMARK_INFINITE)));
  const auto raised = await(async_evd_, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR);
  EXPECT_EQ(raised.asynch_error_event_data.dat_handle, server_.ep);
  EXPECT_EQ(raised.asynch_error_event_data.reason, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
}

TEST_F(Dat12, AProviderOfThatVersionIsCalledWithNoTranslation) {
  static DAT_PROVIDER table{.device_name = "theirs"};
  static DAT_PROVIDER* object = &table;
  table.ia_open_func = [](char*, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) -> DAT_RETURN {
    *ia = &object;
    return DAT_SUCCESS;
  };
  table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) -> DAT_RETURN { return DAT_SUCCESS; };
  table.lmr_sync_rdma_read_func = [](DAT_IA_HANDLE, const DAT_LMR_TRIPLET* segments, DAT_VLEN) {
    return static_cast<DAT_RETURN>(segments->pad);
  };
  const DAT_PROVIDER_INFO info{"theirs", 1, 2, DAT_FALSE};
  ASSERT_TRUE(ok(dat_registry_add_provider(&table, &info)));
  EXPECT_TRUE(refuses_argument(dat_registry_add_provider(&table, nullptr), 2));
  DAT_HANDLE ia = DAT_HANDLE_NULL;
  DAT_HANDLE async_evd = DAT_HANDLE_NULL;
  ASSERT_TRUE(ok(dat_ia_open("theirs", 8, &async_evd, &ia)));
  const DAT_LMR_TRIPLET segment = local(0, 1);
  EXPECT_EQ(dat_lmr_sync_rdma_read(ia, &segment, 1), 0xdeadU);
  EXPECT_TRUE(ok(dat_ia_close(ia, DAT_CLOSE_DEFAULT)));

  table.ia_open_func = [](char*, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE*) -> DAT_RETURN {
    return DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG2;
  };
  EXPECT_TRUE(refuses_argument(dat_ia_open("theirs", 8, &async_evd, &ia), 2));
  EXPECT_TRUE(ok(dat_registry_remove_provider(&table, &info)));
  EXPECT_TRUE(fails(dat_registry_remove_provider(&table, &info), DAT_PROVIDER_NOT_FOUND,
                    DAT_NAME_NOT_REGISTERED));
}

}  // namespace
}  // namespace dat_test
