#include "providers/tcp/settings.hpp"

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "dapl/provider/error.hpp"

namespace dapl::tcp {
namespace {

std::optional<std::uint32_t> number(const char* name, std::uint32_t least, std::uint32_t most) {
  const char* const value = secure_getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view text = value;
  std::uint32_t result = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), result);
  if (failure != std::errc() || end != text.end() || result < least || result > most) {
    throw Error(dat::error(DAT_INVALID_PARAMETER), "%s is \"%s\"; give a number from %u to %u",
                name, dat::escaped(text).c_str(), least, most);
  }
  return result;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  if (const auto value = number("DAPL_TCP_CRC", 0, 1)) settings.crc = *value != 0;
  if (const auto value = number("DAPL_TCP_FRAME_PAYLOAD", min_payload_limit, max_payload)) {
    settings.frame_payload = *value;
  }
  if (const auto value = number("DAPL_TCP_HANDSHAKE_MS", 10, 3'600'000)) {
    settings.handshake_timeout = std::chrono::milliseconds(*value);
  }
  if (const auto value = number("DAPL_TCP_PEER_TIMEOUT", 2, 600)) {
    settings.peer_timeout = std::chrono::seconds(*value);
  }
  return settings;
}

}  // namespace dapl::tcp
