#include "kdapltest/resources.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

namespace kdapltest {
namespace {

struct Dimension {
  uint64_t Demand::*amount;
  const char* unit;
};

constexpr std::array dimensions{Dimension{&Demand::threads, "threads"},
                                Dimension{&Demand::endpoints, "endpoints"},
                                Dimension{&Demand::bytes, "bytes of memory (--max-memory)"}};

/// Why `demand` does not fit; empty if it does.
std::string shortage(const Demand& demand, const Demand& used, const Demand& limit) {
  for (const auto& [amount, unit] : dimensions) {
    if (demand.*amount <= limit.*amount - used.*amount) continue;
    return fmt::format(
        "the test needs {} {}; the server's limit is {}{}", demand.*amount, unit, limit.*amount,
        used.*amount == 0 ? "" : fmt::format(", and other tests hold {}", used.*amount));
  }
  return {};
}

}  // namespace

Budget::Reservation::Reservation(Budget& budget, const Demand& demand,
                                 std::chrono::milliseconds grace)
    : budget_(budget), demand_(demand) {
  if (const std::string why = shortage(demand, {}, budget.limit_); !why.empty())
    throw BadInput(why);
  std::unique_lock lock(budget.mutex_);
  const auto why_not = [&] { return shortage(demand, budget.used_, budget.limit_); };
  if (!budget.released_.wait_for(lock, grace, [&] { return why_not().empty(); }))
    throw BadInput(why_not());
  for (const Dimension& each : dimensions) budget.used_.*each.amount += demand.*each.amount;
}

Budget::Reservation::~Reservation() {
  const std::lock_guard lock(budget_.mutex_);
  for (const Dimension& each : dimensions) budget_.used_.*each.amount -= demand_.*each.amount;
  budget_.released_.notify_all();
}

uint32_t Qualifiers::take(uint64_t count) {
  // Up to `end` a qualifier is a port, and from `restart` Linux hands out none of its own accord.
  constexpr uint64_t restart = 61000;
  constexpr uint64_t end = 65536;
  static_assert(restart + 2 * max_endpoints < end, "a run fits on one side of the server's own");
  const std::lock_guard lock(mutex_);
  const auto covers_control = [&] { return next_ <= control_ && control_ < next_ + count; };
  while (next_ + count > end || covers_control())
    next_ = next_ + count > end ? restart : control_ + 1;
  return static_cast<uint32_t>(std::exchange(next_, next_ + count));
}

}  // namespace kdapltest
