#include "test/support/wait.hpp"

#include <thread>

namespace support {
namespace {

using Clock = std::chrono::steady_clock;

Duration current_patience = std::chrono::seconds(30);

}  // namespace

Duration patience() { return current_patience; }
void set_patience(Duration limit) { current_patience = limit; }

void eventually(const std::function<bool()>& condition, Where where) {
  constexpr int eager_tries = 200;
  const auto deadline = Clock::now() + patience();
  for (int tries = 0; !condition(); ++tries) {
    if (tries < eager_tries) continue;
    if (Clock::now() > deadline) throw Failure("timed out waiting for a condition", where);
    std::this_thread::sleep_for(Duration(100));
  }
}

}  // namespace support
