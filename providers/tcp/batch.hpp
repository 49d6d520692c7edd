// The frames for one system call. An IA has one batch, which its connections use in turn.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "providers/soft/placement.hpp"
#include "providers/tcp/buffer.hpp"
#include "providers/tcp/wire.hpp"

namespace dapl::tcp {

/// How far a stream's output has got, always between two frames. Framing advances a copy, which
/// takes effect only as far as the socket has accepted the frames.
struct Position {
  // The next request and response to frame, and how much of each has been framed already.
  Sequence request = 0;
  std::uint32_t request_offset = 0;
  std::uint32_t response = 0;
  std::uint32_t response_offset = 0;
  // The next message sequence number on each untagged queue.
  std::uint32_t send_number = 1, request_number = 1, atomic_number = 1;
  /// Counts the empty reads that were sent to confirm writes.
  std::uint32_t confirmations = 0;
  /// The size of all request frames so far, which the peer's window limits.
  std::uint64_t request_bytes = 0;
  /// Roughly the size of the RDMA writes that no read has followed yet; 0 only if there are none.
  std::uint32_t unconfirmed_bytes = 0;
  /// A write's data has gone, and its immediate data has not.
  bool immediate_next = false;
  /// Requests and responses take turns, so that neither starves the other.
  bool response_next = false;
  /// One bit for each kind of empty message that is still to be sent.
  std::uint8_t due = 0;
};

class Batch {
 public:
  /// The end of a frame, and the position that writing so far reaches.
  struct Mark {
    std::size_t end;
    Position position;
  };

  void start(bool crc) noexcept {
    crc_ = crc;
    size_ = staged_ = vector_count_ = mark_count_ = 0;
    last_vector_staged_ = false;
  }

  /// Whether one more frame, of any kind, is sure to fit.
  bool has_room() const noexcept {
    return size_ < (crc_ ? max_size_with_crc : max_size) && mark_count_ < marks_.size() &&
           vector_count_ + max_rdma_segments + 2 <= vectors_.size() &&
           staged_ + max_frame_size <= staging_.size();
  }

  /// A frame whose payload is in the consumer's memory. Programs do change the source of an RDMA
  /// read or write while it is in flight, so that is copied before a CRC is computed over it.
  void add(const Header& header, soft::Cursor payload) noexcept {
    if (header.payload <= copy_limit || (crc_ && is_tagged(header.opcode))) {
      add_staged(header, [&](std::byte* to) { payload.read({to, header.payload}); });
    } else {
      add_in_place(header, payload);
    }
  }

  /// A frame whose payload `fill(std::byte*)` writes.
  template <class Fill>
  void add_staged(const Header& header, Fill&& fill) noexcept {
    const std::size_t lead = header_size(header.opcode);
    const std::size_t size = lead + header.payload + trailer_size(header.payload);
    std::byte* const frame = stage(size);
    // One store clears the padding and the CRC field. Whatever else it covers is written below.
    std::memset(frame + size - 8, 0, 8);
    encode(header, frame);
    fill(frame + lead);
    if (crc_) set_crc({frame, size});
  }

  /// Adds bytes without copying them, so they must stay valid until the batch has been written.
  void add_reference(Bytes bytes) noexcept {
    vectors_[vector_count_++] = {const_cast<std::byte*>(bytes.data()), bytes.size()};
    size_ += bytes.size();
    last_vector_staged_ = false;
  }

  void mark(const Position& position) noexcept { marks_[mark_count_++] = {size_, position}; }

  std::size_t size() const noexcept { return size_; }
  std::span<const iovec> vectors() const noexcept { return {vectors_.data(), vector_count_}; }
  std::span<const Mark> marks() const noexcept { return {marks_.data(), mark_count_}; }

  /// Appends the bytes from `begin` up to `end`.
  void copy(std::size_t begin, std::size_t end, Buffer& to) const noexcept {
    std::size_t at = 0;
    for (const iovec& vector : vectors()) {
      const std::size_t from = std::max(begin, at);
      const std::size_t until = std::min(end, at + vector.iov_len);
      if (from < until) {
        to.append({static_cast<const std::byte*>(vector.iov_base) + (from - at), until - from});
      }
      at += vector.iov_len;
    }
  }

 private:
  /// Up to this size, copying a payload costs less than the two more iovecs that would avoid it.
  static constexpr std::size_t copy_limit = 2048;
  static constexpr std::size_t max_size = std::size_t{1} << 20;
  /// Smaller, since whatever the socket does not take has to be summed again.
  static constexpr std::size_t max_size_with_crc = max_size / 2;

  void add_in_place(const Header& header, soft::Cursor payload) noexcept {
    Crc crc;
    const std::size_t header_bytes = header_size(header.opcode);
    std::byte* const lead = stage(header_bytes);
    encode(header, lead);
    if (crc_) crc.add({lead, header_bytes});
    payload.walk(header.payload, [&](std::byte* data, std::size_t size) {
      add_reference({data, size});
      if (crc_) crc.add({data, size});
    });
    const std::size_t padding = trailer_size(header.payload) - crc_size;
    std::byte* const trailer = stage(padding + crc_size);
    std::memset(trailer, 0, padding + crc_size);
    if (!crc_) return;
    crc.add({trailer, padding});
    crc.store(trailer + padding);
  }

  std::byte* stage(std::size_t count) noexcept {
    std::byte* const place = &staging_[staged_];
    if (!last_vector_staged_) vectors_[vector_count_++] = {place, 0};
    last_vector_staged_ = true;
    vectors_[vector_count_ - 1].iov_len += count;
    staged_ += count;
    size_ += count;
    return place;
  }

  bool crc_ = false;
  bool last_vector_staged_ = false;
  std::size_t size_ = 0, staged_ = 0, vector_count_ = 0, mark_count_ = 0;
  std::array<iovec, UIO_MAXIOV> vectors_;
  std::array<Mark, 512> marks_;
  std::array<std::byte, 3 * max_frame_size> staging_;
};

}  // namespace dapl::tcp
