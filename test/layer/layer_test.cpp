// <dat2/dapple.hpp>, and the flags of the C headers in C++.
#include <gtest/gtest.h>
#include <poll.h>

#include <dat2/dapple.hpp>
#include <functional>
#include <vector>

#include "test/support/process.hpp"

namespace {

using namespace dapple;
using namespace std::chrono_literals;
using support::contains;

constexpr auto patience = 60s;

template <class Flags>
constexpr bool combines = requires(Flags flags) {
  { flags | flags } -> std::same_as<Flags>;
  { flags & ~flags } -> std::same_as<Flags>;
  flags |= flags;
  flags &= ~flags;
};
static_assert(combines<DAT_EVD_FLAGS> && combines<DAT_MEM_PRIV_FLAGS> &&
              combines<DAT_COMPLETION_FLAGS> && combines<DAT_CR_PARAM_MASK>);
constexpr DAT_MEM_PRIV_FLAGS with_atomics = DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
static_assert(with_atomics == 0x73);
static_assert(!std::is_copy_constructible_v<Ia> && std::is_nothrow_move_assignable_v<Endpoint>);

bool is_live(DAT_HANDLE handle) {
  DAT_HANDLE_TYPE type{};
  return dat_get_handle_type(handle, &type) == DAT_SUCCESS;
}

Error error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return {DAT_SUCCESS, "nothing", "was thrown"};
}

std::string text_of(ConstBytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

struct Layer : testing::TestWithParam<std::string> {
  void connect() {
    client.connect(ia.address(), listener.qualifier(), patience, bytes_of(std::string("hello")));
    const auto request = requests.expect<ConnectionRequest>(patience);
    EXPECT_EQ(text_of(request.data()), "hello");
    request.accept(server, bytes_of(std::string("welcome")));
    EXPECT_EQ(text_of(client_evd.expect(DAT_CONNECTION_EVENT_ESTABLISHED, patience).data()),
              "welcome");
    server_evd.expect(DAT_CONNECTION_EVENT_ESTABLISHED, patience);
  }

  static constexpr DAT_EVD_FLAGS streams =
      DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_RMR_BIND_FLAG | DAT_EVD_SOFTWARE_FLAG;
  std::vector<int> words{10, 11, 12, 13, 14, 15};
  Ia ia{GetParam()};
  Pz pz{ia};
  Lmr lmr{pz, words, DAT_MEM_PRIV_ALL_FLAG};
  Evd requests{ia, 4, DAT_EVD_CR_FLAG};
  Evd client_evd{ia, 4, streams};
  Evd server_evd{ia, 4, streams};
  Psp listener{ia, requests};
  Endpoint client{pz, client_evd, client_evd, client_evd};
  Endpoint server{pz, server_evd, server_evd, server_evd};
};

TEST_P(Layer, MovesDataAndReturnsCookies) {
  connect();
  server.post_recv(lmr.segment(std::span(words).subspan(2, 2)), &words);
  client.post_send(std::array{lmr.segment(words[1]), lmr.segment(words[0])}, 7);
  EXPECT_EQ(client_evd.expect<Completion>(patience).number(), 7U);
  const auto received = server_evd.expect<Completion>(patience);
  EXPECT_EQ(received.pointer<std::vector<int>>(), &words);
  EXPECT_EQ(received.transfered_length, 2 * sizeof(int));

  client.post_rdma_write(lmr.segment(words[0]), lmr.remote(words[4]));
  client.post_rdma_read(lmr.segment(words[5]), lmr.remote(words[1]));
  EXPECT_EQ(client_evd.expect<Completion>(patience).operation, DAT_DTO_RDMA_WRITE);
  EXPECT_EQ(client_evd.expect<Completion>(patience).operation, DAT_DTO_RDMA_READ);
  EXPECT_EQ(words, (std::vector{10, 11, 11, 10, 10, 11}));
}

TEST_P(Layer, AnObjectLastsUntilItsUsersAreGone) {
  const Cno cno(ia);
  Cno attached(ia);
  client_evd.attach(attached);
  const std::array used{pz.get(), client_evd.get(), attached.get()};
  DAT_HANDLE unused = server_evd.get();
  DAT_HANDLE adapter = ia.get();
  ia.reset();
  for (Handle* owner : std::initializer_list<Handle*>{&pz, &attached, &client_evd, &server_evd,
                                                      &requests, &lmr, &listener, &server}) {
    owner->reset();
  }
  EXPECT_FALSE(is_live(unused));
  for (DAT_HANDLE handle : used) EXPECT_TRUE(is_live(handle));
  client.reset();
  for (DAT_HANDLE handle : used) EXPECT_FALSE(is_live(handle));
  EXPECT_TRUE(is_live(adapter)) << "one CNO is left";
}

TEST_P(Layer, TheLastOwnerClosesTheIa) {
  Ia other(GetParam());
  DAT_HANDLE handle = other.get();
  other.async_evd().attach(Cno(other));
  Pz moved_from(other);
  Pz zone = std::move(moved_from);
  other = {};
  EXPECT_TRUE(is_live(handle));
  zone = Pz(ia);
  EXPECT_FALSE(is_live(handle));
}

TEST_P(Layer, AWindowKeepsItsRegion) {
  connect();
  Rmr window(pz);
  DAT_HANDLE region = lmr.get();
  const DAT_RMR_TRIPLET target = window.bind(server, lmr, words[3], DAT_MEM_PRIV_REMOTE_READ_FLAG);
  server_evd.expect<BindCompletion>(patience);
  lmr.reset();

  int copy = 0;
  const Lmr sink(pz, copy);
  client.post_rdma_read(sink.segment(copy), target);
  client_evd.expect<Completion>(patience);
  EXPECT_EQ(copy, 13);
  window.reset();
  EXPECT_FALSE(is_live(region));
}

TEST_P(Layer, AFailedCallCarriesItsCodeAndCause) {
  const Error error = error_of([&] { client.post_send({}); });
  EXPECT_EQ(error.type(), DAT_INVALID_STATE);
  EXPECT_STREQ(error.cause(), dapple_last_failure());
  EXPECT_EQ(error.what(), "dat_ep_post_send: " + std::string(error.cause()));
  EXPECT_TRUE(contains(error_of([] { Ia("nonesuch").reset(); }).what(), "nonesuch"));

  const ConstBytes huge(bytes_of(words).data(), std::size_t{1} << 32);
  EXPECT_EQ(error_of([&] { server.post_recv(lmr.segment(huge)); }).type(), DAT_LENGTH_ERROR);
}

TEST_P(Layer, AFailedEventCarriesItsCause) {
  connect();
  DAT_RMR_TRIPLET forged = lmr.remote(words[0]);
  forged.rmr_context ^= 0x5555;
  client.post_rdma_read(lmr.segment(words[1]), forged);
  const Error transfer = error_of([&] { client_evd.expect<Completion>(patience); });
  EXPECT_EQ(transfer.type(), DAT_ABORT);
  EXPECT_TRUE(contains(transfer.what(), "DAT_DTO_ERR_REMOTE_ACCESS")) << transfer.what();
  const Error end = error_of([&] { client_evd.expect<Completion>(patience); });
  EXPECT_TRUE(contains(end.what(), "DAT_CONNECTION_EVENT_BROKEN")) << end.what();
}

TEST_P(Layer, AnOrderlyEndIsNotBlamedOnAnOldFailure) {
  connect();
  error_of([] { Ia("nonesuch").reset(); });
  client.disconnect();
  EXPECT_STREQ(error_of([&] { server_evd.expect<Completion>(patience); }).cause(),
               "it was disconnected");
}

TEST_P(Layer, EventsHaveKinds) {
  const Cno cno = Cno::with_descriptor(ia);
  ia.async_evd().attach(cno);
  Srq(pz, 4).set_low_watermark(1);
  pollfd triggered{.fd = cno.descriptor(), .events = POLLIN};
  ASSERT_EQ(poll(&triggered, 1, 60'000), 1);
  cno.clear();
  EXPECT_EQ(poll(&triggered, 1, 0), 0);
  EXPECT_EQ(ia.async_evd().expect<AsyncEvent>(0s).reason, DAT_SRQ_LOW_WATERMARK_EVENT);

  for (int posted = 0; posted < 4; ++posted) ASSERT_TRUE(client_evd.post_software_event(&words));
  EXPECT_FALSE(client_evd.post_software_event(&words));
  const Event event = client_evd.dequeue().value();
  EXPECT_FALSE(event.as<Completion>());
  EXPECT_EQ(event.visit([](const SoftwareEvent& software) { return software.pointer; },
                        [](const auto&) -> void* { return nullptr; }),
            &words);
}

TEST_P(Layer, NoEventIsNoError) {
  EXPECT_FALSE(client_evd.dequeue());
  EXPECT_FALSE(client_evd.wait(1ms));
  EXPECT_EQ(Cno(ia).wait(1ms), DAT_HANDLE_NULL);
  EXPECT_EQ(error_of([&] { client_evd.expect<Completion>(1ms); }).type(), DAT_TIMEOUT_EXPIRED);
}

INSTANTIATE_TEST_SUITE_P(, Layer, testing::Values("tcp", "shm"),
                         [](const auto& site) { return site.param; });

TEST(Timeouts, AreNeverShortened) {
  EXPECT_EQ(Timeout(1ns).microseconds(), 1U);
  EXPECT_EQ(Timeout(1.5s).microseconds(), 1'500'000U);
  EXPECT_EQ(Timeout(-1s).microseconds(), 0U);
  EXPECT_EQ(Timeout(71min).microseconds(), 4'260'000'000U);
  EXPECT_EQ(forever.microseconds(), DAT_TIMEOUT_INFINITE);
  EXPECT_EQ(error_of([] { static_cast<void>(Timeout(72min)); }).type(), DAT_INVALID_PARAMETER);
}

}  // namespace
