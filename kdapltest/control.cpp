#include "kdapltest/control.hpp"

#include <utility>

namespace kdapltest {
namespace {

constexpr EndpointSizes control_sizes{.receives = 2};

}  // namespace

Control::Control(const Adapter& adapter, Side side, WaitLimits wait_limits)
    : wait_limits_(std::move(wait_limits)),
      events_(adapter, control_sizes.events()),
      outgoing_(adapter, wire::message_size),
      endpoint_(adapter, events_, control_sizes) {
  const size_t messages = side == Side::server ? 2 : 1;
  while (incoming_.size() < messages)
    endpoint_.post_receive(incoming_.emplace_back(adapter, wire::message_size));
}

void Control::connect(const Destination& destination) {
  endpoint_.connect(destination, wait_limits_.silence);
  events_.drive("the server", {wait_limits_.stop}, [this] { return endpoint_.established(); });
}

void Control::accept(ConnectionRequest& request) {
  request.accept(endpoint_.ep());
  events_.drive("the connection", wait_limits_, [this] { return endpoint_.established(); });
}

void Control::send(const wire::Message& message) {
  outgoing_.assign(message);
  endpoint_.post_send(outgoing_);
  // A peer may answer and disconnect at once, so a disconnect is left for `receive` to report.
  events_.drive("a control message to be sent", wait_limits_,
                [this] { return endpoint_.ended() || endpoint_.idle(); });
}

std::span<const std::byte> Control::receive(std::string_view what, std::chrono::seconds extra) {
  events_.drive(what, {wait_limits_.stop, wait_limits_.silence + extra},
                [this] { return endpoint_.has_received(received_ + 1); });
  return incoming_[received_++].bytes();
}

Events::Watch Control::on_end(std::function<void()> notify) {
  return {events_, [this, notify = std::move(notify)] {
            if (endpoint_.ended()) notify();
            return endpoint_.ended();
          }};
}

void Control::await_disconnect() {
  events_.drive("the disconnect", wait_limits_, [this] { return endpoint_.ended(); });
}

void Control::close() {
  endpoint_.disconnect();
  await_disconnect();
}

}  // namespace kdapltest
