#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace dapl {

/// Names registered memory: DAT's LMR and RMR contexts.
using Key = std::uint32_t;

/// Maps keys, whoever chose them, to objects that it does not own. Every post looks one up, so it
/// is open-addressed and at most a quarter full: one multiplication and, mostly, one probe.
template <class T>
class KeyTable {
 public:
  [[gnu::always_inline]] T* find(Key key) const noexcept {
    const Entry* entry = &entries_[home(key)];
    if (entry->key == key) [[likely]] {
      if (entry->value == nullptr) __builtin_unreachable();
      return entry->value;
    }
    return probe(entry, key)->value;
  }

  /// The key must be absent. Changes nothing if it throws.
  void insert(Key key, T& value) {
    if (4 * (size_ + 1) > entries_.size()) grow();
    at(key) = {key, &value};
    ++size_;
  }

  /// The key must be present.
  void erase(Key key) noexcept {
    // Close the gap with any later entry that probed past it, so that no tombstones build up.
    auto gap = static_cast<std::size_t>(&at(key) - entries_.data());
    for (std::size_t later = next(gap); entries_[later].value != nullptr; later = next(later)) {
      if (distance(home(entries_[later].key), later) < distance(gap, later)) continue;
      entries_[gap] = entries_[later];
      gap = later;
    }
    entries_[gap] = vacancy(gap);
    --size_;
  }

  std::size_t size() const noexcept { return size_; }

 private:
  struct Entry {
    Key key = 0;
    T* value = nullptr;
  };
  static constexpr std::size_t initial_capacity = 64;

  /// An empty entry has a key whose home is elsewhere, so a first probe that matches has found a
  /// value. Key 0 is at home in entry 0, and key 1 never is.
  static Entry vacancy(std::size_t index) noexcept { return {index == 0 ? 1U : 0U, nullptr}; }
  static std::vector<Entry> vacancies(std::size_t count) {
    std::vector<Entry> entries(count, vacancy(1));
    entries.front() = vacancy(0);
    return entries;
  }

  std::size_t home(Key key) const noexcept { return (key * 0x9E3779B1U) >> shift_; }
  std::size_t next(std::size_t index) const noexcept { return (index + 1) & (entries_.size() - 1); }
  std::size_t distance(std::size_t from, std::size_t to) const noexcept {
    return (to - from) & (entries_.size() - 1);
  }

  /// Where the key is, or the empty entry where it would go.
  [[gnu::always_inline]] const Entry* probe(const Entry* entry, Key key) const noexcept {
    while (entry->value != nullptr && entry->key != key) {
      if (++entry == std::to_address(entries_.end())) entry = entries_.data();
    }
    return entry;
  }
  Entry& at(Key key) noexcept { return const_cast<Entry&>(*probe(&entries_[home(key)], key)); }

  void grow() {
    const auto old = std::exchange(entries_, vacancies(2 * entries_.size()));
    --shift_;
    for (const Entry& entry : old) {
      if (entry.value != nullptr) at(entry.key) = entry;
    }
  }

  std::vector<Entry> entries_ = vacancies(initial_capacity);
  int shift_ = 32 - std::countr_zero(initial_capacity);
  std::size_t size_ = 0;
};

}  // namespace dapl
