// The core's own data structures, each against a standard container, with seeded random steps.

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>
#include <vector>

#include "dapl/event/event_queue.hpp"
#include "dapl/provider/key_table.hpp"
#include "providers/soft/placement.hpp"

namespace {

TEST(KeyTable, AgreesWithAMap) {
  // Few keys, so that they collide and come back; shifted, as a device's keys are.
  for (const int shift : {0, 8, 20}) {
    std::mt19937 random(shift);
    dapl::KeyTable<int> table;
    std::map<dapl::Key, int> model;
    for (int step = 0; step < 30000; ++step) {
      const dapl::Key key = random() % 700 << shift;
      const auto known = model.find(key);
      ASSERT_EQ(table.find(key), known != model.end() ? &known->second : nullptr) << step;
      if (known == model.end()) {
        table.insert(key, model[key]);
      } else {
        table.erase(key);
        model.erase(known);
      }
      ASSERT_EQ(table.size(), model.size());
    }
  }
}

TEST(EventQueue, KeepsOrderThroughMovingAndResizing) {
  std::mt19937 random(1);
  dapl::EventQueue queue(1);
  std::deque<DAT_UINT64> model;
  for (DAT_UINT64 step = 0; step < 20000; ++step) {
    if (random() % 100 == 0) {
      queue.set_capacity(queue.size() + 1);
    } else if (model.empty() || random() % 2 == 0) {
      ASSERT_TRUE(queue.has_room() || queue.make_room(1 << 20));
      queue.spare().event.event_extension_data[7] = step;
      queue.push();
      model.push_back(step);
    } else {
      ASSERT_EQ(queue.pop().event.event_extension_data[7], model.front());
      model.pop_front();
    }
    ASSERT_EQ(queue.size(), model.size());
  }
}

TEST(Placement, ScattersAndGathersExactlyTheMessage) {
  std::mt19937 random(2);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::byte> memory(400, std::byte{0xEE});
    std::vector<std::byte> expected = memory;
    std::vector<dapl::Segment> segments;
    std::vector<std::byte> message;
    for (std::size_t at = random() % 9; segments.size() < 5; at += random() % 9) {
      const auto length = static_cast<std::uint32_t>(1 + random() % 60);
      segments.push_back({reinterpret_cast<std::uintptr_t>(&memory[at]), length, 0});
      for (const std::size_t end = at + length; at < end; ++at) {
        message.push_back(expected[at] = static_cast<std::byte>(random()));
      }
    }
    const std::size_t cut = random() % message.size();
    dapl::soft::Cursor cursor(segments);
    cursor.write(dapl::Bytes(message).first(cut));
    cursor.write_last(dapl::Bytes(message).subspan(cut));
    ASSERT_EQ(memory, expected) << round;

    std::vector<std::byte> gathered(message.size());
    dapl::soft::Cursor(segments).read(gathered);
    ASSERT_EQ(gathered, message) << round;
  }
}

}  // namespace
