// The requests, replies and rejects of the verbs provider's scm set-up.
#include "providers/verbs/scm/wire.hpp"
#include "test/fuzz/target.hpp"

using namespace dapl::verbs::scm;
using fuzz::check;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const fuzz::Bytes received = fuzz::Input(data, size).take(max_message_size + 1);
  const auto [state, message] = decode(received);
  check(state != Decoded::State::partial || received.size() < max_message_size,
        "a peer cannot fill the buffer and still be waited for");
  if (state != Decoded::State::complete) return 0;

  check(fuzz::lies_within(message.private_data, received), "private data is part of the message");
  check(message.private_data.size() <= max_private_data, "private data is within its limit");
  if (message.kind != Message::Kind::request && message.kind != Message::Kind::reply) return 0;

  check(message.queue_number > 1 && message.queue_number < 0xffffff,
        "a peer cannot aim a queue pair at the fabric's management or at a multicast group");
  check(message.service <= dapl::Service::datagram, "the service is a known one");
  check(!message.mtu || (*message.mtu >= 1 && *message.mtu <= 5), "the MTU is an ibv_mtu");

  Message answer = message;
  answer.mtu = message.mtu.value_or(4);
  const dapl::verbs::Payload bytes = encode(answer);
  const Decoded again = decode(bytes.bytes());
  check(again.state == Decoded::State::complete && again.message.gid == message.gid &&
            again.message.lid == message.lid && again.message.service == message.service &&
            again.message.queue_number == message.queue_number &&
            fuzz::same(again.message.private_data, message.private_data),
        "encoding keeps what was decoded");
  return 0;
}
