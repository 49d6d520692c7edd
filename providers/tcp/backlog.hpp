// Request frames that have been read from the socket but cannot be carried out yet, because the
// first of them has no receive. Setting them aside lets the responses behind them be read.
#pragma once

#include <cstddef>
#include <list>
#include <new>

#include "providers/tcp/buffer.hpp"
#include "providers/tcp/notice.hpp"

namespace dapl::tcp {

class Backlog {
 public:
  explicit Backlog(BufferPool& buffers) noexcept : buffers_(buffers) {}

  bool empty() const noexcept { return size_ == 0; }
  /// A Dapple peer never fills it: it exceeds its window by at most one frame and some empty reads.
  bool full() const noexcept { return size_ >= window_size + 2 * max_frame_size; }

  /// False if memory has run out.
  [[nodiscard]] bool push(Bytes frame) noexcept try {
    if (blocks_.empty() || blocks_.back()->bytes().size() + frame.size() > Buffer::capacity) {
      BufferPool::Pointer block = buffers_.acquire();
      if (!block) return false;
      blocks_.push_back(std::move(block));
    }
    blocks_.back()->append(frame);
    size_ += frame.size();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// The oldest frame, whole.
  Bytes front() const noexcept {
    const Bytes bytes = blocks_.front()->bytes();
    return bytes.first(frame_size(bytes.data()));
  }

  void pop() noexcept {
    const std::size_t size = front().size();
    size_ -= size;
    blocks_.front()->drop(size);
    if (blocks_.front()->empty()) blocks_.pop_front();
  }

 private:
  BufferPool& buffers_;
  /// None is empty, and no frame spans two.
  std::list<BufferPool::Pointer> blocks_;
  std::size_t size_ = 0;
};

}  // namespace dapl::tcp
