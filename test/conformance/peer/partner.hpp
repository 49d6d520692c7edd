// The line between the two processes of a test that runs on two hosts. It is a DAT connection of
// its own, so it needs no other network than the one under test.
#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>

#include "test/support/connection.hpp"

namespace conformance {

/// The other process. Both make the same calls of swap(), and then one of finish().
class Partner {
 public:
  /// Calls a server. Throws support::Failure, as do the others.
  Partner(support::Adapter& adapter, const support::Address& server);
  /// Answers a client.
  Partner(support::Adapter& adapter, DAT_CR_HANDLE request);
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner();

  /// Gives the partner a value, and returns the one that it gives.
  template <class T>
  T swap(const T& mine) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(Note::bytes));
    Note note{};
    std::memcpy(note.bytes.data(), &mine, sizeof mine);
    note = swap_notes(note);
    T theirs;
    std::memcpy(static_cast<void*>(&theirs), note.bytes.data(), sizeof theirs);
    return theirs;
  }
  std::string swap_text(const std::string& mine);
  /// Returns once the partner has got as far.
  void meet() { swap('!'); }

  /// Tells what went wrong at this end, and returns what did at the other. Empty means nothing.
  std::string finish(const std::string& failure);

 private:
  struct Note {
    std::array<char, 1023> bytes;
    /// Nonzero if this is from finish().
    std::uint8_t last;

    static Note of(const std::string& text);
    [[nodiscard]] std::string text() const;
  };

  explicit Partner(support::Adapter& adapter);
  [[nodiscard]] support::Buffer slot(std::size_t index) const;
  Note swap_notes(const Note& mine);
  void send(const Note& note) const;
  Note receive();

  /// The partner is one note ahead at most, so two slots are for receives. The third is for sends.
  std::array<Note, 3> notes_{};
  support::Buffer memory_;
  support::Endpoint endpoint_;
  std::optional<std::string> verdict_;
};

}  // namespace conformance
