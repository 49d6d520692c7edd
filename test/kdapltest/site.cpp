#include "test/kdapltest/site.hpp"

#include <cstdlib>
#include <stdexcept>

#include "kdapltest/text.hpp"

namespace testing_kdapl {

using kdapltest::text;

bool in_guest() { return std::getenv("DAPPLE_GUEST") != nullptr; }

std::vector<Site> sites() {
  if (in_guest()) return {{"mthca0a", "192.0.2.1"}};
  return {{"tcp", "127.0.0.1"}, {"shm", "127.0.0.1"}};
}

std::string patient_option() { return text(" --timeout ", deadline.count(), " "); }

TestServer::TestServer(const Site& where, std::string_view options)
    : Process(kdapltest_program, text("-T S -n 0 -D ", where.adapter, patient_option(), options)),
      site(where),
      qualifier(await_qualifier()) {}

std::string TestServer::client_of(std::string_view test) const {
  return text("-D ", site.adapter, " -s ", site.address, " -n ", qualifier, patient_option(), test);
}

Outcome TestServer::run_client(std::string_view test) const {
  return run(kdapltest_program, client_of(test));
}

Outcome TestServer::quit() {
  const Outcome asked = run_client("-T Q");
  if (asked.status != 0) throw std::runtime_error(text("-T Q failed: ", asked.err));
  return finish();
}

}  // namespace testing_kdapl
