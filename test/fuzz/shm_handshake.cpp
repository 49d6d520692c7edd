// The packets that set an shm connection up.
#include "providers/shm/handshake.hpp"
#include "test/fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace dapl::shm;
  const fuzz::Bytes packet = fuzz::Input(data, size).rest();
  const auto decoded = decode_greeting(packet);
  const auto* greeting = std::get_if<Greeting>(&decoded);
  if (greeting == nullptr) {
    fuzz::check(*describe(std::get<GreetingFault>(decoded)) != '\0', "a refusal has a reason");
    return 0;
  }
  fuzz::check(fuzz::lies_within(greeting->private_data, packet) &&
                  greeting->private_data.size() <= max_private_data,
              "private data is part of the packet, and within its limit");
  fuzz::check(fuzz::same(encode(*greeting).bytes(), packet), "a greeting has one spelling");
  return 0;
}
