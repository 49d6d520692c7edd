#include "kdapltest/server_log.hpp"

#include <array>

#include "kdapltest/console.hpp"
#include "kdapltest/failure.hpp"
#include "kdapltest/json.hpp"

namespace kdapltest {
namespace {

Json event_of(const char* name, const Visitor& visitor) {
  return Json()
      .string("event", name)
      .integer("client", visitor.number)
      .string("address", visitor.address);
}

std::string text_of(const Visitor& visitor) {
  return text("client ", visitor.number, " at ", visitor.address, ": ");
}

}  // namespace

void ServerLog::ready(std::string_view address, uint64_t qualifier) const {
  print(command_.json ? Json()
                            .string("event", "ready")
                            .string("adapter", command_.adapter)
                            .string("address", address)
                            .integer("qualifier", qualifier)
                            .str()
                      : text("Dapltest: Service Point Ready - ", command_.adapter, " at ", address,
                             ", qualifier ", qualifier));
}

void ServerLog::arrived(const Visitor& visitor) const {
  if (command_.debug != 0) complain(text(text_of(visitor), "connecting"));
}

void ServerLog::finished(const Visitor& visitor, const Plan& plan) const {
  constexpr std::array modes{Mode::transaction, Mode::performance, Mode::quit};
  const Mode mode = modes.at(plan.index());
  if (command_.json)
    return print(event_of("finished", visitor).string("test", name_of(mode)).str());
  print(text(text_of(visitor), mode == Mode::quit ? "asked the server to quit"
                                                  : text(name_of(mode), " test finished")));
}

void ServerLog::failed(const Visitor& visitor, const std::exception& failure) const {
  if (command_.json)
    return print(event_of("failed", visitor).object("error", json_of(failure)).str());
  complain(text(text_of(visitor), failure.what()));
}

void ServerLog::exiting() const {
  print(command_.json ? Json().string("event", "exit").str() : "Dapltest: Exiting");
}

}  // namespace kdapltest
