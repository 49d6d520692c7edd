// kdapltest's scripts and command lines, and the messages between its client and server.
#include "kdapltest/command.hpp"
#include "kdapltest/wire.hpp"
#include "test/fuzz/target.hpp"

namespace {

using namespace kdapltest;

void check_script(std::string_view script) {
  const auto words = split_script(script);
  // A script that names a script gets itself, and must not go round for ever.
  const Command command = parse_command(words, [&](const auto&) { return std::string(script); });
  try {
    if (command.mode == Mode::transaction) check(command.transaction);
    if (command.mode == Mode::performance) {
      check(command.streaming ? Plan{command.stream} : Plan{command.performance});
    }
  } catch (const BadInput&) {
    fuzz::check(false, "a command that parses is one that a server takes");
  }
}

/// Messages are long and mostly zero, so the input is a list of edits to a good one.
void edit(wire::Message& message, fuzz::Input& input) {
  for (unsigned edits = input.byte(); edits != 0 && !input.empty(); --edits) {
    const unsigned low = input.byte();
    const unsigned offset = (low + (input.byte() << 8U)) % message.size();
    const fuzz::Bytes bytes = input.take(std::min<std::size_t>(4, message.size() - offset));
    std::copy(bytes.begin(), bytes.end(), message.begin() + offset);
  }
}

void check_request(fuzz::Input& input) {
  const unsigned choice = input.byte();
  wire::Request good;
  good.byte_order = (choice & 1U) != 0 ? std::endian::big : std::endian::little;
  good.plan = Transaction{.operations = {{}, {.initiator = Side::server}}};
  if ((choice & 2U) != 0) good.plan = Performance{.operation = {.transfer = Transfer::rdma_write}};
  if ((choice & 4U) != 0) good.plan = (choice & 2U) != 0 ? Plan{Stream{}} : Plan{PairTest{"host"}};
  wire::Message hello = wire::encode_hello(good);
  wire::Message command = wire::encode_command(good);
  edit(hello, input);
  edit(command, input);

  const wire::Request request = wire::decode_request(hello, command);
  try {
    demand_of(request.plan);
    const auto again =
        wire::decode_request(wire::encode_hello(request), wire::encode_command(request));
    fuzz::check(again.plan == request.plan, "a plan survives the wire");
  } catch (const BadInput&) {
    fuzz::check(false, "a request that was taken once is taken again");
  }
}

void check_reply(fuzz::Input& input) {
  wire::Message message = wire::encode_reply({.refusal = input.byte() % 2 == 0 ? "" : "no"});
  edit(message, input);
  wire::decode_reply(message);
}

}  // namespace

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::Input input(data, size);
  try {
    switch (input.byte()) {
      case 0: check_request(input); break;
      case 1: check_reply(input); break;
      case 2: wire::decode_request(input.rest(), input.rest()); break;
      default: check_script(input.text());
    }
  } catch (const BadInput& refusal) {
    fuzz::check(*refusal.what() != '\0', "a refusal has a reason");
  }
  return 0;
}
