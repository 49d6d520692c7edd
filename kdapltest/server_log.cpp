#include "kdapltest/server_log.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "kdapltest/console.hpp"
#include "kdapltest/failure.hpp"
#include "kdapltest/json.hpp"

namespace kdapltest {
namespace {

Json event_of(const char* name, const Visitor& visitor, const char* key, Json detail) {
  return {{"event", name},
          {"client", visitor.number},
          {"address", visitor.address},
          {key, std::move(detail)}};
}

std::string text_of(const Visitor& visitor) {
  return fmt::format("client {} at {}: ", visitor.number, visitor.address);
}

}  // namespace

void ServerLog::ready(std::string_view address, uint64_t qualifier) const {
  if (command_.json) {
    return print_json({{"event", "ready"},
                       {"adapter", command_.adapter},
                       {"address", address},
                       {"qualifier", qualifier}});
  }
  print(fmt::format("Dapltest: Service Point Ready - {} at {}, qualifier {}", command_.adapter,
                    address, qualifier));
}

void ServerLog::arrived(const Visitor& visitor) const {
  if (command_.debug != 0) complain(fmt::format("{}connecting", text_of(visitor)));
}

void ServerLog::finished(const Visitor& visitor, const Plan& plan) const {
  constexpr std::array modes{Mode::transaction, Mode::performance, Mode::quit};
  const Mode mode = modes.at(plan.index());
  if (command_.json) return print_json(event_of("finished", visitor, "test", name_of(mode)));
  print(fmt::format("{}{}", text_of(visitor),
                    mode == Mode::quit ? "asked the server to quit"
                                       : fmt::format("{} test finished", name_of(mode))));
}

void ServerLog::failed(const Visitor& visitor, const std::exception& failure) const {
  if (command_.json) return print_json(event_of("failed", visitor, "error", json_of(failure)));
  complain(fmt::format("{}{}", text_of(visitor), failure.what()));
}

void ServerLog::exiting() const {
  if (command_.json) return print_json({{"event", "exit"}});
  print("Dapltest: Exiting");
}

}  // namespace kdapltest
