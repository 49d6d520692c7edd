// Staging memory. It belongs to the IA, and a connection borrows it only while it has bytes that
// it can neither deliver nor write, so an idle connection has none.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <span>

#include "providers/tcp/wire.hpp"

namespace dapl::tcp {

/// A queue of bytes, with room for the largest frame and a Terminate after it.
class Buffer {
 public:
  static constexpr std::size_t capacity = std::size_t{96} * 1024;
  static_assert(capacity > max_frame_size + min_frame_size + Terminate::max_size + crc_size);

  Bytes bytes() const noexcept { return {storage_.data() + begin_, end_ - begin_}; }
  bool empty() const noexcept { return begin_ == end_; }
  void drop(std::size_t count) noexcept { begin_ += count; }
  void clear() noexcept { begin_ = end_ = 0; }

  /// Where more bytes go; grow() then counts them. Moves what is held to the front.
  std::span<std::byte> room() noexcept {
    if (begin_ != 0) {
      std::memmove(storage_.data(), storage_.data() + begin_, end_ - begin_);
      end_ -= begin_;
      begin_ = 0;
    }
    return std::span(storage_).subspan(end_);
  }
  void grow(std::size_t count) noexcept { end_ += count; }

  void append(Bytes more) noexcept {
    std::memcpy(room().data(), more.data(), more.size());
    grow(more.size());
  }

 private:
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  // Left uninitialised, so that only the pages in use are resident.
  alignas(16) std::array<std::byte, capacity> storage_;
};

class BufferPool {
 public:
  struct Return {
    BufferPool* pool;
    void operator()(Buffer* buffer) const noexcept { pool->release(buffer); }
  };
  using Pointer = std::unique_ptr<Buffer, Return>;

  /// An empty buffer, or null if memory has run out.
  Pointer acquire() noexcept {
    return {spare_count_ != 0 ? spares_[--spare_count_].release() : new (std::nothrow) Buffer,
            Return{this}};
  }

 private:
  void release(Buffer* returned) noexcept {
    std::unique_ptr<Buffer> buffer(returned);
    buffer->clear();
    if (spare_count_ < spares_.size()) spares_[spare_count_++] = std::move(buffer);
  }

  std::array<std::unique_ptr<Buffer>, 16> spares_;
  std::size_t spare_count_ = 0;
};

}  // namespace dapl::tcp
