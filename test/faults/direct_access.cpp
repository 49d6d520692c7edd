// On shm an initiator writes and reads by itself while the target is not polling. These tests keep
// the target changing between the two ways.
#include <cstring>
#include <fstream>

#include "test/faults/census.hpp"
#include "test/faults/dice.hpp"
#include "test/faults/remote.hpp"
#include "test/faults/require.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

/// Looks at memory until `done`, in turns of making no call and of polling.
void alternate(const End& target, Dice& dice, const std::function<bool()>& done) {
  const auto end = Clock::now() + patience();
  for (bool polls = false; !done(); polls = !polls) {
    require(Clock::now() < end, "the peer did not finish");
    for (const auto turn_end = Clock::now() + Duration(dice.size(3000));
         Clock::now() < turn_end && !done();) {
      DAT_EVENT event{};
      if (polls) dat_evd_dequeue(target.endpoint.recv_evd, &event);
    }
  }
}

std::uint64_t load_word(const std::uint8_t* at) {
  return __atomic_load_n(reinterpret_cast<const std::uint64_t*>(at), __ATOMIC_ACQUIRE);
}

/// How often the threads of a process have gone to sleep; empty while one is awake.
std::optional<std::uint64_t> sleeps_of(pid_t process) {
  const std::string tasks = "/proc/" + std::to_string(process) + "/task/";
  std::uint64_t sleeps = 0;
  for (const std::string& thread : list_folder(tasks.c_str())) {
    std::ifstream status(tasks + thread + "/status");
    for (std::string key, value; status >> key && std::getline(status, value);) {
      if (key == "State:" && value.find("sleeping") == std::string::npos) return std::nullopt;
      if (key == "voluntary_ctxt_switches:") sleeps += std::stoull(value);
    }
  }
  return sleeps;
}

class DirectAccess : public testing::Test {
 protected:
  void SetUp() override {
    if (thread_sanitizer) GTEST_SKIP() << "the target watches memory that is being written";
  }
  Dice dice_{run_seed()};
};

TEST_F(DirectAccess, WritesLandInOrderAndTheTailIsLastAndWhole) {
  constexpr std::uint64_t rounds = 20000;
  constexpr std::size_t size = 20000, tail = size - 8, flag = size;
  // The same in both halves, so that a torn word shows.
  const auto stamp = [](std::uint64_t round) { return round << 32 | round; };
  Remote writer("shm", size + 8, [&](End& end, const Channel&) {
    Dice dice(run_seed());
    const auto write = [&](std::size_t offset, std::size_t length) {
      DAT_RMR_TRIPLET to = end.peer_memory;
      to.virtual_address += offset;
      end.endpoint.write(end.memory.slice(offset, length), to);
    };
    auto* const words = reinterpret_cast<std::uint64_t*>(end.memory.bytes.data());
    const Buffer echo = end.adapter.buffer(8);
    for (std::uint64_t round = 1; round <= rounds; ++round) {
      const std::size_t start = tail - 8 * dice.size(tail / 8);
      words[start / 8] = words[tail / 8 - 1] = words[tail / 8] = words[flag / 8] = stamp(round);
      write(start, size - start);
      write(flag, 8);
      end.endpoint.read(echo,
                        {end.peer_memory.virtual_address + start, 8, end.peer_memory.rmr_context});
      for (int done = 0; done < 3; ++done) next_success(end.endpoint.request_evd);
      require(load_word(echo.bytes.data()) == stamp(round), "a read overtook a write");
    }
  });
  const std::uint8_t* const memory = writer.near.memory.bytes.data();
  alternate(writer.near, dice_, [&] {
    const std::uint64_t flagged = load_word(memory + flag);
    const std::uint64_t last = load_word(memory + tail);
    const std::uint64_t body = load_word(memory + tail - 8);
    require(last == stamp(last >> 32) && flagged == stamp(flagged >> 32), "a tail is torn");
    require(last >= flagged, "a write overtook an earlier one");
    require(body >> 32 >= last >> 32, "a tail came before its body");
    return flagged == stamp(rounds);
  });
  writer.child.join();
}

TEST_F(DirectAccess, AStoppedTargetIsWrittenAndRead) {
  Remote target("shm", 4096, sit_still);
  End& near = target.near;
  const Buffer back = near.adapter.buffer(4096);
  // The target grants the key when it first serves it while nobody polls.
  eventually([&] {
    const std::optional<std::uint64_t> before = sleeps_of(target.child.pid());
    near.prove_alive();
    return before && sleeps_of(target.child.pid()) == before;
  });
  target.child.stop();
  near.memory.fill(5);
  near.endpoint.write(near.memory, near.peer_memory);
  near.endpoint.read(back, near.peer_memory);
  next_success(near.endpoint.request_evd);
  next_success(near.endpoint.request_evd);
  EXPECT_TRUE(back.holds(5));
}

TEST_F(DirectAccess, NothingLandsOnceTheRegionIsFreed) {
  for (unsigned round = 0; round < 40; ++round) {
    Remote writer("shm", 8 * dice_.size(8192), [](End& end, const Channel&) {
      end.memory.fill(1);
      do {
        end.endpoint.write(end.memory, end.peer_memory);
      } while (next_completion(end.endpoint.request_evd).status == DAT_DTO_SUCCESS);
    });
    const End& target = writer.near;
    const auto until = Clock::now() + Duration(dice_.size(6000));
    alternate(target, dice_,
              [&] { return Clock::now() >= until && load_word(target.memory.bytes.data()) != 0; });
    eventually([&] { return dat_lmr_free(target.memory.lmr) == DAT_SUCCESS; });
    std::memset(target.memory.bytes.data(), 0, target.memory.size());
    next_event(target.endpoint.connect_evd, DAT_CONNECTION_EVENT_BROKEN);
    writer.child.join();
    ASSERT_TRUE(target.memory.is_zero()) << "round " << round;
  }
}

TEST_F(DirectAccess, GivesNoMoreThanTheKeyDoes) {
  enum class Excess { past_the_end, before_the_start, no_right, other_key };
  using enum Excess;
  for (const Excess excess : {past_the_end, before_the_start, no_right, other_key}) {
    Remote writer("shm", 64, [excess](End& end, const Channel& target) {
      auto window = target.receive<DAT_RMR_TRIPLET>();
      for (int granted = 0; granted < 100; ++granted) {
        end.endpoint.read(end.memory, window);
        next_success(end.endpoint.request_evd);
      }
      end.memory.fill(1);
      if (excess == past_the_end) window.virtual_address += 8;
      if (excess == before_the_start) window.virtual_address -= 8;
      if (excess == other_key) window.rmr_context ^= 0x80000000U;
      end.endpoint.write(end.memory, window);
      next_completion(end.endpoint.request_evd, DAT_DTO_ERR_REMOTE_ACCESS);
    });
    Adapter& adapter = writer.near.adapter;
    const Buffer whole = adapter.buffer(192);
    const unsigned rights = excess == no_right ? DAT_MEM_PRIV_READ_FLAG : DAT_MEM_PRIV_ALL_FLAG;
    writer.child.channel().send(
        adapter.register_memory(whole.bytes.subspan(64, 64), rights).remote());
    writer.child.join();
    EXPECT_TRUE(whole.is_zero());
  }
}

}  // namespace
}  // namespace faults
