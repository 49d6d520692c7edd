// An endpoint with its EVDs.
#pragma once

#include <dat2/udat.h>

#include <cstdint>

#include "test/support/buffer.hpp"
#include "test/support/codes.hpp"

namespace support {

constexpr DAT_CONTEXT cookie(std::uint64_t value) { return {.as_64 = value}; }

/// Attributes that every adapter takes: 128 operations of 4 segments each way, and 4 reads.
DAT_EP_ATTR modest_attributes();

/// A view: the Adapter that made it owns the objects. Posts are of one segment, and throw if they
/// are refused. `flags` are DAT_COMPLETION_FLAGS.
struct Endpoint {
  DAT_EP_HANDLE handle = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE recv_evd = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE request_evd = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE connect_evd = DAT_HANDLE_NULL;

  [[nodiscard]] DAT_EP_STATE state(Where where = {}) const;
  [[nodiscard]] DAT_EP_PARAM query(Where where = {}) const;

  void recv(const Buffer& into, std::uint64_t id = 0, unsigned flags = 0, Where where = {}) const;
  void send(const Buffer& from, std::uint64_t id = 0, unsigned flags = 0, Where where = {}) const;
  void write(const Buffer& from, DAT_RMR_TRIPLET to, std::uint64_t id = 0, unsigned flags = 0,
             Where where = {}) const;
  void read(const Buffer& into, DAT_RMR_TRIPLET from, std::uint64_t id = 0, unsigned flags = 0,
            Where where = {}) const;
};

}  // namespace support
