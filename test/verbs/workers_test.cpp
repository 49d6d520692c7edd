// Endpoints that share no EVD share no lock and no completion queue on a device either.
#include <future>

#include "test/support/background.hpp"
#include "test/verbs/guest.hpp"
#include "test/verbs/interposer.hpp"

namespace verbs_test {
namespace {

/// A connection from one IA, with EVDs of its own there, to another.
struct Client {
  Client(Interposer& device, Adapter& adapter, Adapter& server)
      : near(adapter.endpoint()),
        far(server.endpoint()),
        from(adapter.buffer(64)),
        into(server.buffer(64)) {
    connect(near, server, far);
    device.before_post = [this](ibv_qp& posted_to) { pair = &posted_to; };
    exchange();
    device.before_post = nullptr;
  }

  void exchange() const {
    far.recv(into);
    near.send(from);
    next_success(near.request_evd);
    next_success(far.recv_evd);
  }

  Endpoint near, far;
  Buffer from, into;
  ibv_qp* pair = nullptr;
};

class VerbsWorkers : public OnAdapter {
 protected:
  void SetUp() override {
    OnAdapter::SetUp();
    if (IsSkipped()) return;
    adapter_.emplace(GetParam());
    server_.emplace(GetParam());
    for (int index = 0; index < 3; ++index) clients_.emplace_back(device_, *adapter_, *server_);
  }

  /// An abrupt disconnect reads the device's events, on the worker of its endpoint.
  void raise_on_worker_of(const Client& reader, const ibv_async_event& event) {
    event_ = event;
    device_.next_async_event = &event_;
    must(dat_ep_disconnect(reader.near.handle, DAT_CLOSE_ABRUPT_FLAG));
  }

  Interposer device_;
  ibv_async_event event_{};
  std::optional<Adapter> adapter_, server_;
  std::deque<Client> clients_;
};
INSTANTIATE_TEST_SUITE_P(, VerbsWorkers, both_setups, adapter_name);

TEST_P(VerbsWorkers, HaveNoLockOrCompletionQueueInCommon) {
  const Client& stalled = clients_[0];
  const Client& other = clients_[1];
  EXPECT_NE(stalled.pair->send_cq, other.pair->send_cq);
  EXPECT_NE(stalled.pair->recv_cq, other.pair->recv_cq);
  EXPECT_NE(stalled.pair->send_cq->channel, other.pair->send_cq->channel);

  std::promise<void> entered;
  std::promise<void> released;
  device_.before_post = [&](const ibv_qp& pair) {
    if (&pair != stalled.pair) return;
    entered.set_value();
    released.get_future().wait();
  };
  Background post([&]() -> DAT_RETURN {
    stalled.exchange();
    return DAT_SUCCESS;
  });
  EXPECT_EQ(entered.get_future().wait_for(patience()), std::future_status::ready);
  Background meanwhile([&]() -> DAT_RETURN {
    for (int round = 0; round < 20; ++round) other.exchange();
    return DAT_SUCCESS;
  });
  EXPECT_NO_THROW(meanwhile.result());
  released.set_value();
  post.result();
}

TEST_P(VerbsWorkers, HandTheFailureOfAQueuePairToItsOwnWorker) {
  raise_on_worker_of(clients_[1], {{.qp = clients_[2].pair}, IBV_EVENT_QP_FATAL});
  next_event(clients_[2].near.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  next_event(adapter_->async_evd(), DAT_ASYNC_ERROR_EP_BROKEN);
  clients_[0].exchange();
}

TEST_P(VerbsWorkers, AllLearnFromAnyOneThatTheDeviceHasFailed) {
  raise_on_worker_of(clients_[1], {{}, IBV_EVENT_DEVICE_FATAL});
  next_event(adapter_->async_evd(), DAT_ASYNC_ERROR_IA_CATASTROPHIC);
  for (const int index : {0, 2})
    next_event(clients_[index].near.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
  must_be_empty(adapter_->async_evd());
}

}  // namespace
}  // namespace verbs_test
