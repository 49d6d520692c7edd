// What the tests that run in the guest share.
#pragma once

#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dirent.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "test/support/connection.hpp"

namespace verbs_test {

using namespace support;
using namespace std::chrono_literals;

/// These tests add and delete interfaces and devices, so they run nowhere else.
class InGuest : public testing::Test {
 protected:
  void SetUp() override {
    if (std::getenv("DAPPLE_GUEST") == nullptr) GTEST_SKIP() << "run it with test/guest/run";
  }
};

class OnBothDevices : public InGuest, public testing::WithParamInterface<const char*> {};
inline const auto both_devices = testing::Values("rxe0", "siw0");
inline std::string device_name(const testing::TestParamInfo<const char*>& info) {
  return info.param;
}

/// Throws unless the condition holds; unlike an assertion, this works in a Child.
inline void require(bool condition, const std::string& what, Where where = {}) {
  if (!condition) throw Failure(what, where);
}

inline void require_mention(const std::string& part, Where where = {}) {
  const std::string sentence = dapple_last_failure();
  require(sentence.find(part) != std::string::npos, '"' + sentence + "\" lacks \"" + part + '"',
          where);
}

inline void shell(const std::string& command, Where where = {}) {
  require(std::system(command.c_str()) == 0, command + " failed", where);
}

inline int open_descriptors() {
  int count = 0;
  DIR* folder = opendir("/proc/self/fd");
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

/// Sends one checked message from the client to the server.
inline void exchange(ConnectedPair& pair, Where where = {}) {
  const Buffer from = pair.client_side.buffer(300);
  const Buffer into = pair.server_side.buffer(300);
  from.fill(7);
  pair.server.recv(into, 0, 0, where);
  pair.client.send(from, 0, 0, where);
  next_success(pair.client.request_evd, where);
  next_success(pair.server.recv_evd, where);
  require(into.holds(7), "the message changed on its way", where);
}

}  // namespace verbs_test
