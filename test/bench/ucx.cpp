// UCX's tagged sends in the two benchmarks that touch every byte, which ucx_perftest cannot do.
// bench.py compiles it against the UCX that it measures. Each line of its input is a run:
//
//   latency-touch|send-touch BYTES SECONDS
#include <ucp/api/ucp.h>

#include <iostream>
#include <string>
#include <vector>

#include "test/bench/payload.hpp"

namespace dapple::bench {
namespace {

constexpr Touch touch = Touch::every_byte;

void check(ucs_status_t status, const char* call) {
  if (status != UCS_OK) fail(call, ucs_status_string(status));
}

/// A single-threaded worker with an endpoint to the other rank, as in ucx_perftest.
class Worker {
 public:
  explicit Worker(Team& team) : team_(team) {
    const ucp_params_t features{.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_TAG};
    check(ucp_init(&features, nullptr, &context_), "ucp_init");
    const ucp_worker_params_t threading{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SINGLE};
    check(ucp_worker_create(context_, &threading, &worker_), "ucp_worker_create");

    ucp_worker_attr_t own{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(worker_, &own), "ucp_worker_query");
    const std::size_t room = team.scratch().size() / 2;
    require(own.address_length <= room, "UCX's address is too long");
    std::memcpy(&team.scratch()[team.rank() * room], own.address, own.address_length);
    ucp_worker_release_address(worker_, own.address);
    team.barrier();
    const ucp_ep_params_t peer{
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = reinterpret_cast<ucp_address_t*>(&team.scratch()[(1 - team.rank()) * room])};
    check(ucp_ep_create(worker_, &peer, &endpoint_), "ucp_ep_create");
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    team_.barrier();
    ucp_worker_destroy(worker_);
    ucp_cleanup(context_);
  }

  [[nodiscard]] void* send(Bytes message) const {
    return ucp_tag_send_nbx(endpoint_, message.data(), message.size(), tag, &plain);
  }
  [[nodiscard]] void* receive(Bytes message) const {
    return ucp_tag_recv_nbx(worker_, message.data(), message.size(), tag, ~ucp_tag_t{0}, &plain);
  }

  void complete(void* request) const {
    if (!UCS_PTR_IS_PTR(request)) return check(UCS_PTR_STATUS(request), "a transfer");
    ucs_status_t status = UCS_OK;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
      ucp_worker_progress(worker_);
    }
    ucp_request_free(request);
    check(status, "a transfer");
  }

 private:
  static constexpr ucp_tag_t tag = 1;
  static constexpr ucp_request_param_t plain{};

  Team& team_;
  ucp_context_h context_ = nullptr;
  ucp_worker_h worker_ = nullptr;
  ucp_ep_h endpoint_ = nullptr;
};

void ucx_latency(Team& team, const Options& options) {
  const HeapBuffer out(options.size);
  const HeapBuffer in(options.size);
  const Worker worker(team);
  std::uint64_t number = 0;
  const auto send = [&] {
    write_message<touch>(out.bytes(), number);
    worker.complete(worker.send(out.bytes()));
  };
  const double round_trip = team.time_for(options.seconds, [&](std::size_t count) {
    for (; count > 0; --count) {
      ++number;
      if (team.leads()) send();
      worker.complete(worker.receive(in.bytes()));
      read_message<touch>(in.bytes(), number);
      if (!team.leads()) send();
    }
  });
  team.report({{"seconds", round_trip / 2}});
}

void ucx_stream(Team& team, const Options& options) {
  const std::size_t size = options.size;
  const std::size_t slots = 2 * touched_window(size);
  const std::size_t in_flight = team.leads() ? slots / 2 : slots;
  const HeapBuffer memory(slots * size);
  const HeapBuffer note(word_size);
  const Worker worker(team);
  std::vector<void*> requests(slots);
  const auto place = [slots](std::size_t index) { return index & (slots - 1); };
  const auto slot = [&](std::size_t index) {
    return memory.bytes().subspan(place(index) * size, size);
  };
  const auto post = [&](std::size_t index) {
    if (!team.leads()) return worker.receive(slot(index));
    write_message<touch>(slot(index), index + 1);
    return worker.send(slot(index));
  };
  const double each = team.time_for(options.seconds, [&](std::size_t count) {
    for (std::size_t posted = 0, done = 0; done < count; ++done) {
      for (; posted < count && posted - done < in_flight; ++posted) {
        requests[place(posted)] = post(posted);
      }
      worker.complete(requests[place(done)]);
      if (!team.leads()) read_message<touch>(slot(done), done + 1);
    }
    worker.complete(team.leads() ? worker.receive(note.bytes()) : worker.send(note.bytes()));
  });
  team.report({{"seconds", each}});
}

}  // namespace
}  // namespace dapple::bench

// UCX spends 0.4 s on loading, so one process serves every run.
int main() {
  using namespace dapple::bench;
  Options options;
  for (std::string name; std::cin >> name >> options.size >> options.seconds;) {
    const auto benchmark = name == "latency-touch" ? ucx_latency : ucx_stream;
    if (Team::run(2, 60, [&](Team& team) { benchmark(team, options); }) != 0) return 1;
  }
}
