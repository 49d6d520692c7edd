#include "test/kdapltest/site.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <stdexcept>

namespace testing_kdapl {

bool in_guest() { return std::getenv("DAPPLE_GUEST") != nullptr; }

std::vector<Site> sites() {
  if (in_guest()) return {{"mthca0a", "192.0.2.1"}};
  return {{"tcp", "127.0.0.1"}, {"shm", "127.0.0.1"}};
}

std::string patient_option() { return fmt::format(" --timeout {} ", deadline.count()); }

TestServer::TestServer(const Site& where, std::string_view options)
    : Process(kdapltest_program,
              fmt::format("-T S -n 0 -D {}{}{}", where.adapter, patient_option(), options)),
      site(where),
      qualifier(await_qualifier()) {}

std::string TestServer::client_of(std::string_view test) const {
  return fmt::format("-D {} -s {} -n {}{}{}", site.adapter, site.address, qualifier,
                     patient_option(), test);
}

Outcome TestServer::run_client(std::string_view test) const {
  return run(kdapltest_program, client_of(test));
}

Outcome TestServer::quit() {
  const Outcome asked = run_client("-T Q");
  if (asked.status != 0) throw std::runtime_error(fmt::format("-T Q failed: {}", asked.err));
  return finish();
}

}  // namespace testing_kdapl
