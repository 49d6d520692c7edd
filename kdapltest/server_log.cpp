#include "kdapltest/server_log.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "kdapltest/console.hpp"
#include "kdapltest/failure.hpp"
#include "kdapltest/json.hpp"

namespace kdapltest {
namespace {

Json event_of(const char* name, const ClientInfo& client, const char* key, Json detail) {
  return {{"event", name},
          {"client", client.number},
          {"address", client.address},
          {key, std::move(detail)}};
}

std::string text_of(const ClientInfo& client) {
  return fmt::format("client {} at {}: ", client.number, client.address);
}

}  // namespace

void ServerLog::ready(std::string_view address, uint64_t qualifier, bool loopback) const {
  if (command_.json) {
    return print_json({{"event", "ready"},
                       {"adapter", command_.adapter},
                       {"address", address},
                       {"qualifier", qualifier},
                       {"loopback", loopback}});
  }
  print(fmt::format("Dapltest: Service Point Ready - {} at {}, qualifier {}", command_.adapter,
                    address, qualifier));
  if (loopback) {
    print(command_.adapter == "auto"
              ? "Other hosts cannot reach this address, and no interface leads to one."
              : "Other hosts cannot reach this address. To let them, add -D auto.");
  }
}

void ServerLog::arrived(const ClientInfo& client) const {
  if (command_.debug != 0) print_error(fmt::format("{}connecting", text_of(client)));
}

void ServerLog::finished(const ClientInfo& client, const Plan& plan) const {
  constexpr std::array modes{Mode::transaction, Mode::performance, Mode::quit, Mode::performance,
                             Mode::matrix};
  static_assert(modes.size() == std::variant_size_v<Plan>);
  const Mode mode = modes.at(plan.index());
  if (command_.json) return print_json(event_of("finished", client, "test", name_of(mode)));
  print(fmt::format("{}{}", text_of(client),
                    mode == Mode::quit ? "asked the server to quit"
                                       : fmt::format("{} test finished", name_of(mode))));
}

void ServerLog::failed(const ClientInfo& client, const std::exception& failure) const {
  if (command_.json) return print_json(event_of("failed", client, "error", json_of(failure)));
  print_error(fmt::format("{}{}", text_of(client), failure.what()));
}

void ServerLog::exiting() const {
  if (command_.json) return print_json({{"event", "exit"}});
  print("Dapltest: Exiting");
}

}  // namespace kdapltest
