#include "kdapltest/worker.hpp"

#include <thread>

namespace kdapltest {

Worker::Worker(const std::string& adapter, Side side, const EndpointSizes& sizes, size_t endpoints)
    : side_(side), adapter_(adapter), events_(adapter_, endpoints * sizes.events()) {
  while (endpoints_.size() < endpoints) endpoints_.emplace_back(adapter_, events_, sizes);
}

void Worker::listen(DAT_CONN_QUAL first, bool reserved) {
  first_qualifier_ = first;
  reserved_ = reserved;
  for (const Endpoint& each : endpoints_) {
    DAT_CONN_QUAL qualifier = first + listeners_.size();
    listeners_.push_back(reserved ? listen_reserved(adapter_, events_.evd(), qualifier, each.ep())
                                  : listen_publicly(adapter_, events_.evd(), qualifier));
  }
}

void Worker::accept(const WaitLimits& wait_limits) {
  std::vector<bool> accepted(endpoints_.size());
  const auto accept_requests = [&] {
    while (events_.has_request()) {
      ConnectionRequest request = events_.take_request();
      const size_t index = request.qualifier() - first_qualifier_;
      if (index >= endpoints_.size() || accepted[index]) continue;
      accepted[index] = true;
      request.accept(reserved_ ? DAT_HANDLE_NULL : endpoints_[index].ep());
    }
  };
  for (size_t index = 0; index < endpoints_.size(); ++index) {
    events_.drive("a test connection", wait_limits, [&] {
      accept_requests();
      return endpoints_[index].established();
    });
    after_connect(index, wait_limits);
  }
  stop_listening();
}

void Worker::connect(Destination destination, std::string_view private_data,
                     const WaitLimits& wait_limits) {
  for (size_t index = 0; index < endpoints_.size(); ++index, ++destination.qualifier) {
    Endpoint& next = endpoints_[index];
    next.connect(destination, wait_limits.silence, std::string(private_data));
    events_.drive("a test connection", {wait_limits.stop}, [&next] { return next.established(); });
    after_connect(index, wait_limits);
  }
}

void Worker::run_timed(std::string_view awaited, const WaitLimits& wait_limits, bool poll,
                       const Events::Step& step) {
  if (poll) {
    events_.poll(awaited, wait_limits, step);
  } else {
    events_.drive(awaited, wait_limits, step);
  }
}

void Worker::await_each(std::string_view awaited, const WaitLimits& wait_limits,
                        const std::function<bool(Endpoint&)>& ready) {
  size_t next = 0;
  events_.drive(awaited, wait_limits, [&] {
    while (next < endpoints_.size() && ready(endpoints_[next])) ++next;
    return next == endpoints_.size();
  });
}

void Worker::close(const WaitLimits& wait_limits) {
  if (side_ == Side::client) {
    // dapltest's server closes as soon as it has the message, which can flush the send.
    await_each("the last send", wait_limits,
               [](Endpoint& each) { return each.ended() || each.idle(); });
    for (Endpoint& each : endpoints_) each.disconnect();
  }
  await_each("the disconnect", wait_limits, [](Endpoint& each) { return each.ended(); });
}

void run_in_parallel(size_t count, std::stop_source& stop,
                     const std::function<void(size_t)>& work) {
  std::exception_ptr first_failure;
  std::atomic_flag failed;
  const auto fail = [&] {
    if (!failed.test_and_set()) first_failure = std::current_exception();
    stop.request_stop();
  };
  const auto guarded = [&](size_t index) {
    try {
      work(index);
    } catch (...) {
      fail();
    }
  };

  std::vector<std::jthread> threads;
  try {
    for (size_t index = 1; index < count; ++index) threads.emplace_back(guarded, index);
    guarded(0);
  } catch (...) {
    fail();
  }
  threads.clear();
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace kdapltest
