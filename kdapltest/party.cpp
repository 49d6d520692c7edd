#include "kdapltest/party.hpp"

#include <thread>

namespace kdapltest {

Party::Party(const std::string& adapter, Side side, const LinkShape& shape, size_t links)
    : side_(side), adapter_(adapter), events_(adapter_, links * shape.events()) {
  while (links_.size() < links) links_.emplace_back(adapter_, events_, shape);
}

void Party::listen(DAT_CONN_QUAL first, bool reserved) {
  first_qualifier_ = first;
  reserved_ = reserved;
  for (const Link& each : links_) {
    DAT_CONN_QUAL qualifier = first + listeners_.size();
    listeners_.push_back(reserved ? listen_reserved(adapter_, events_.evd(), qualifier, each.ep())
                                  : listen_publicly(adapter_, events_.evd(), qualifier));
  }
}

void Party::accept(const Patience& patience) {
  std::vector<bool> accepted(links_.size());
  const auto accept_requests = [&] {
    while (events_.has_request()) {
      ConnectionRequest request = events_.take_request();
      const size_t index = request.qualifier() - first_qualifier_;
      if (index >= links_.size() || accepted[index]) continue;
      accepted[index] = true;
      request.accept(reserved_ ? DAT_HANDLE_NULL : links_[index].ep());
    }
  };
  for (size_t index = 0; index < links_.size(); ++index) {
    events_.drive("a test connection", patience, [&] {
      accept_requests();
      return links_[index].established();
    });
    greet(index, patience);
  }
  stop_listening();
}

void Party::connect(Destination destination, std::string_view greeting, const Patience& patience) {
  for (size_t index = 0; index < links_.size(); ++index, ++destination.qualifier) {
    Link& next = links_[index];
    next.connect(destination, patience.silence, std::string(greeting));
    events_.drive("a test connection", {patience.stop}, [&next] { return next.established(); });
    greet(index, patience);
  }
}

void Party::run_timed(std::string_view awaited, const Patience& patience, bool poll,
                      const Events::Step& step) {
  if (poll) {
    events_.poll(awaited, patience, step);
  } else {
    events_.drive(awaited, patience, step);
  }
}

void Party::await_each(std::string_view awaited, const Patience& patience,
                       const std::function<bool(Link&)>& ready) {
  size_t next = 0;
  events_.drive(awaited, patience, [&] {
    while (next < links_.size() && ready(links_[next])) ++next;
    return next == links_.size();
  });
}

void Party::close(const Patience& patience) {
  if (side_ == Side::client) {
    // dapltest's server closes as soon as it has the message, which can flush the send.
    await_each("the last send", patience, [](Link& each) { return each.ended() || each.idle(); });
    for (Link& each : links_) each.disconnect();
  }
  await_each("the disconnect", patience, [](Link& each) { return each.ended(); });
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
