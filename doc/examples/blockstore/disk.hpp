// The target's file. An upcall must not block, so all I/O runs on threads of the disk's own.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

#include "protocol.hpp"

namespace blockstore {

class Disk {
 public:
  using Done = std::function<void(Status)>;

  /// `path` is a file or a block device. Its size is the size of the store.
  explicit Disk(const char* path) : file_(open(path, O_RDWR | O_CLOEXEC)) {
    const off_t end = file_ < 0 ? -1 : lseek(file_, 0, SEEK_END);
    if (end < 0) throw std::system_error(errno, std::generic_category(), path);
    size_ = static_cast<uint64_t>(end);
    for (std::jthread& worker : workers_) {
      worker = std::jthread([this](const std::stop_token& stop) { work(stop); });
    }
  }
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk() {
    stop();
    close(file_);
  }

  [[nodiscard]] bool holds(uint64_t offset, uint64_t length) const {
    return offset <= size_ && length <= size_ - offset;
  }

  /// `done` is called on a disk thread.
  void submit(const Command& command, std::byte* data, Done done) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back({command, data, std::move(done)});
    submitted_.notify_one();
  }

  /// Finishes what has been submitted.
  void stop() { workers_ = {}; }

 private:
  struct Job {
    Command command;
    std::byte* data;
    Done done;
  };

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (submitted_.wait(lock, stop, [this] { return !jobs_.empty(); })) {
      const Job job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      const bool ok =
          job.command.action == Action::flush ? flush() : transfer(job.command, job.data);
      job.done(ok ? Status::ok : Status::io_error);
      lock.lock();
    }
  }

  bool transfer(const Command& command, std::byte* data) const {
    for (size_t moved = 0; moved < command.length;) {
      const size_t left = command.length - moved;
      const auto offset = static_cast<off_t>(command.offset + moved);
      const ssize_t count = command.action == Action::read
                                ? pread(file_, data + moved, left, offset)
                                : pwrite(file_, data + moved, left, offset);
      if (count <= 0) return false;
      moved += static_cast<size_t>(count);
    }
    return true;
  }

  /// Linux reports a lost write once, to one caller, and then forgets it. So flushes take turns,
  /// and after a failure none may claim that the data is safe.
  bool flush() {
    const std::lock_guard lock(flush_mutex_);
    lost_data_ = fdatasync(file_) != 0 || lost_data_;
    return !lost_data_;
  }

  int file_;
  uint64_t size_ = 0;
  std::mutex flush_mutex_;
  bool lost_data_ = false;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<Job> jobs_;
  std::array<std::jthread, 4> workers_;
};

}  // namespace blockstore
