#include "kdapltest/control.hpp"

#include <utility>

namespace kdapltest {
namespace {

constexpr LinkShape control_shape{.receives = 2};

}  // namespace

Control::Control(const Adapter& adapter, Side side, Patience patience)
    : patience_(std::move(patience)),
      events_(adapter, control_shape.events()),
      outgoing_(adapter, wire::message_size),
      link_(adapter, events_, control_shape) {
  const size_t messages = side == Side::server ? 2 : 1;
  while (incoming_.size() < messages)
    link_.post_receive(incoming_.emplace_back(adapter, wire::message_size));
}

void Control::connect(const Destination& destination) {
  link_.connect(destination, patience_.silence);
  events_.drive("the server", {patience_.stop}, [this] { return link_.established(); });
}

void Control::accept(ConnectionRequest& request) {
  request.accept(link_.ep());
  events_.drive("the connection", patience_, [this] { return link_.established(); });
}

void Control::send(const wire::Message& message) {
  outgoing_.assign(message);
  link_.post_send(outgoing_);
  // A peer that closes at once may still have answered, so that is for `receive` to judge.
  events_.drive("a control message to be sent", patience_,
                [this] { return link_.ended() || link_.idle(); });
}

std::span<const std::byte> Control::receive(std::string_view what) {
  events_.drive(what, patience_, [this] { return link_.has_received(received_ + 1); });
  return incoming_[received_++].bytes();
}

Events::Watch Control::on_end(std::function<void()> notify) {
  return {events_, [this, notify = std::move(notify)] {
            if (link_.ended()) notify();
            return link_.ended();
          }};
}

void Control::linger() {
  events_.drive("the disconnect", patience_, [this] { return link_.ended(); });
}

void Control::close() {
  link_.disconnect();
  linger();
}

}  // namespace kdapltest
