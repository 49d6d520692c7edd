#include "test/kdapltest/kdapl_fixture.hpp"

namespace testing_kdapl {
namespace {

using kdapltest::create_handle;

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  const DAT_EVENT event = next_event(evd);
  if (event.event_number != number)
    throw kdapltest::Failure::from_event("connecting", event.event_number);
  return event;
}

}  // namespace

Handle make_evd(const Adapter& adapter) {
  constexpr int flags =
      DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG;
  return create_handle("dat_evd_kcreate", dat_evd_free, [&](DAT_HANDLE* evd) {
    return dat_evd_kcreate(adapter.ia(), 256, DAT_UPCALL_DISABLE, &DAT_UPCALL_NULL,
                           static_cast<DAT_EVD_FLAGS>(flags), evd);
  });
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd) {
  DAT_EVENT event{};
  eventually([&] { return dat_evd_dequeue(evd, &event) == DAT_SUCCESS; });
  return event;
}

bool is_empty(DAT_EVD_HANDLE evd) {
  DAT_EVENT event{};
  return DAT_GET_TYPE(dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY;
}

End::End(const Adapter& adapter, DAT_PZ_HANDLE pz)
    : owned_evd(make_evd(adapter)),
      owned_ep(create_handle("dat_ep_create", dat_ep_free, [&](DAT_HANDLE* ep) {
        return dat_ep_create(adapter.ia(), pz, evd(), evd(), evd(), nullptr, ep);
      })) {}

DAT_RETURN End::send(DAT_LMR_TRIPLET segment, uint64_t cookie) const {
  return dat_ep_post_send(ep(), 1, &segment, {.as_64 = cookie}, DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN End::receive(DAT_LMR_TRIPLET segment, uint64_t cookie) const {
  return dat_ep_post_recv(ep(), 1, &segment, {.as_64 = cookie}, DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_DTO_COMPLETION_EVENT_DATA End::next_completion() const {
  for (;;) {
    const DAT_EVENT event = next_event(evd());
    if (event.event_number == DAT_DTO_COMPLETION_EVENT)
      return event.event_data.dto_completion_event_data;
  }
}

KdaplTest::Pair KdaplTest::connect(DAT_PZ_HANDLE near_pz) {
  Pair pair{{near_, near_pz != DAT_HANDLE_NULL ? near_pz : near_.pz()}, {far_, far_.pz()}};
  DAT_CONN_QUAL qualifier = 0;
  const Handle psp = create_handle("dat_psp_create_any", dat_psp_free, [&](DAT_HANDLE* created) {
    return dat_psp_create_any(far_.ia(), &qualifier, pair.far.evd(), DAT_PSP_CONSUMER_FLAG,
                              created);
  });
  require(dat_ep_connect(pair.near.ep(), far_.attributes().ia_address_ptr, qualifier,
                         DAT_TIMEOUT_INFINITE, 0, nullptr, DAT_QOS_BEST_EFFORT,
                         DAT_CONNECT_DEFAULT_FLAG),
          "dat_ep_connect");
  const DAT_EVENT request = expect_event(pair.far.evd(), DAT_CONNECTION_REQUEST_EVENT);
  require(
      dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, pair.far.ep(), 0, nullptr),
      "dat_cr_accept");
  expect_event(pair.near.evd(), DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_event(pair.far.evd(), DAT_CONNECTION_EVENT_ESTABLISHED);
  return pair;
}

}  // namespace testing_kdapl
