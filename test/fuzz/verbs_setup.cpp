// The requests, replies and rejections that set up RC, UC and UD on verbs.
#include "providers/verbs/rdma_cm/wire.hpp"
#include "test/fuzz/target.hpp"

namespace {

using namespace dapl::verbs;
using dapl::Service;
using fuzz::check;

void check_setup_data(const SetupData& setup, const Payload& encoded_again, fuzz::Bytes payload) {
  check(fuzz::lies_within(setup.private_data, payload), "private data is part of the message");
  check(encoded_again.bytes().size() == payload.size(), "decoding loses no byte");
  if (setup.service != Service::datagram) return;
  check(fuzz::same(encoded_again.bytes(), payload), "a datagram setup has one spelling");
  check(setup.datagram_queue > 1 && setup.datagram_queue < 0xffffff,
        "a peer cannot aim datagrams at the fabric's management or at a multicast group");
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::Input input(data, size);
  const unsigned fields = input.byte();
  const Retries retries{static_cast<std::uint8_t>(fields & 7U),
                        static_cast<std::uint8_t>(fields >> 3U & 7U)};
  const fuzz::Bytes payload = input.take(255);

  if (const auto request = decode_request(retries, payload)) {
    check_setup_data(*request, encode_request(*request), payload);
  }
  for (const Service asked : {Service::reliable, Service::unreliable, Service::datagram}) {
    const auto reply = decode_reply(asked, payload);
    if (!reply) continue;
    check(reply->service == asked, "a reply cannot change the service");
    check_setup_data(*reply, encode_reply(*reply), payload);
  }
  if (const auto setup = decode_reply_refusing_reads(payload)) {
    check(fuzz::lies_within(*setup, payload), "private data is part of the message");
    const Payload again = encode_reply_refusing_reads(*setup);
    check(fuzz::same(decode_reply_refusing_reads(again.bytes()).value(), *setup),
          "a reply that refuses reads keeps its data");
  }
  if (const auto reason = dapl::after_reject_mark(payload)) {
    const Payload again = encode_reject(*reason);
    check(fuzz::same(dapl::after_reject_mark(again.bytes()).value(), *reason),
          "a rejection keeps its data");
  }
  return 0;
}
