// The block store's messages. As in iSER, SRP and NVMe over Fabrics, a message holds no data: the
// command names a buffer of the client's, and the target reads or writes that by RDMA.
#pragma once

#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace blockstore {

/// Commands that one client may have unanswered.
inline constexpr uint32_t queue_depth = 4;
inline constexpr uint32_t max_transfer = 256 * 1024;

/// Fields are in host byte order. These values make a peer of the other order fail at once.
enum class Action : uint32_t { read = 1, write = 2, flush = 3 };

struct Command {
  Action action;
  /// The client's own, returned in the reply.
  uint32_t tag;
  uint64_t offset;
  uint32_t length;
  uint32_t key;
  uint64_t address;
};

enum class Status : uint32_t { ok, bad_command, out_of_range, io_error };

struct Reply {
  uint32_t tag;
  Status status;
};

inline const char* describe(Status status) {
  switch (status) {
    case Status::ok: return "success";
    case Status::bad_command: return "the target did not understand the command";
    case Status::out_of_range: return "the range lies outside the store";
    case Status::io_error: return "the target's disk failed";
  }
  return "the target gave an unknown status";
}

inline uint64_t parse_number(std::string_view word) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc{} || end != word.end())
    throw std::runtime_error("not a number: " + std::string(word));
  return number;
}

}  // namespace blockstore
