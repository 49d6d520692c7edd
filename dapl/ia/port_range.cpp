#include "dapl/ia/port_range.hpp"

#include <charconv>
#include <cstdlib>

namespace dapl {
namespace {

/// 0 unless the whole text is a port.
std::uint16_t port_in(std::string_view text) noexcept {
  std::uint16_t port = 0;
  return std::from_chars(text.begin(), text.end(), port).ptr == text.end() ? port : 0;
}

}  // namespace

std::optional<PortRange> PortRange::from_environment() {
  const char* const setting = secure_getenv("DAPL_PORT_RANGE");
  if (setting == nullptr || *setting == '\0') return std::nullopt;
  const std::string_view text = setting;
  const std::size_t dash = text.find('-');
  const PortRange range{port_in(text.substr(0, dash)), port_in(text.substr(dash + 1))};
  if (range.first != 0 && range.first <= range.last) return range;
  throw Error(dat::error(DAT_INVALID_PARAMETER),
              "DAPL_PORT_RANGE is \"%s\"; it must be two ports in order, such as 50000-50999",
              dat::escaped(text).c_str());
}

// The search starts somewhere new each time, so that the processes of a job seldom collide.
std::unique_ptr<Listener> PortRange::listen(Transport& transport, ListenerHost& host) const {
  const Qualifier count = last - first + 1;
  const auto start = static_cast<Qualifier>(Clock::now().time_since_epoch().count());
  for (Qualifier tried = 0; tried < count; ++tried) {
    try {
      return transport.listen(host, first + (start + tried) % count);
    } catch (const Error& error) {
      if (error.code() != DAT_CONN_QUAL_IN_USE) throw;
    }
  }
  throw Error(DAT_CONN_QUAL_IN_USE, "no port from %u to %u is free; widen DAPL_PORT_RANGE", first,
              last);
}

}  // namespace dapl
