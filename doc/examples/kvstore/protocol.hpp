// The key-value store's messages. A request holds no value, but names a buffer of the client's:
// the server fetches a value from there by RDMA read, or delivers one by RDMA write.
#pragma once

#include <charconv>
#include <dat2/dapple.hpp>
#include <string_view>

namespace kvstore {

inline constexpr std::size_t max_key = 64;
inline constexpr std::size_t max_value = 64 * 1024;
using Value = std::array<char, max_value>;

/// Fields are in host byte order. These values make a peer of the other order fail at once.
enum class Action : std::uint32_t { put = 1, get = 2 };

/// A client has one request unanswered at a time.
struct Request {
  Action action;
  std::uint32_t key_length;
  std::array<char, max_key> key;
  /// The value to put, or room for the one to get.
  DAT_RMR_TRIPLET value;
};

enum class Status : std::uint32_t { ok, not_found, bad_request };

struct Reply {
  Status status;
  std::uint32_t value_length;
};

inline DAT_CONN_QUAL parse_qualifier(std::string_view word) {
  DAT_CONN_QUAL number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc{} || end != word.end()) {
    throw std::runtime_error("not a qualifier: " + std::string(word));
  }
  return number;
}

}  // namespace kvstore
