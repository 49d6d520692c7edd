// The packets that set an shm connection up.
#include "providers/shm/handshake.hpp"
#include "test/fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace dapl::shm;
  const fuzz::Bytes packet = fuzz::Input(data, size).rest();
  const auto decoded = decode_handshake(packet);
  const auto* handshake = std::get_if<Handshake>(&decoded);
  if (handshake == nullptr) {
    fuzz::check(*describe(std::get<HandshakeFault>(decoded)) != '\0', "a refusal has a reason");
    return 0;
  }
  fuzz::check(fuzz::lies_within(handshake->private_data, packet) &&
                  handshake->private_data.size() <= max_private_data,
              "private data is part of the packet, and within its limit");
  fuzz::check(fuzz::same(encode(*handshake).bytes(), packet), "a handshake has one spelling");
  return 0;
}
