// One end of a stream with no socket and no core behind it.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "providers/tcp/inbound.hpp"
#include "providers/tcp/outbound.hpp"

namespace tcp_test {

using Octets = std::vector<std::byte>;

class StreamEnd final : public dapl::ConnectionHost {
 public:
  struct Memory {
    Octets bytes;
    std::unique_ptr<dapl::soft::Region> region;

    std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(bytes.data()); }
    dapl::Key key() const { return region->local_key(); }
  };
  struct Received {
    dapl::Status status;
    dapl::Arrival arrival;
  };

  explicit StreamEnd(const dapl::tcp::Terms& terms = {.depths = {4, 4}, .wire_reads_out = 4},
                     std::uint32_t payload_limit = dapl::tcp::max_payload) {
    requests_ = dapl::WorkQueue(queue_depth);
    receives_ = dapl::WorkQueue(queue_depth);
    outbound.start(terms, payload_limit);
    inbound.start(terms.crc, terms.ready);
  }

  /// Zeroed and registered.
  Memory& memory(std::size_t size, dapl::Rights rights = {true, true, true, true}) {
    Memory& made = memories_.emplace_back(Memory{Octets(size), nullptr});
    made.region = std::make_unique<dapl::soft::Region>(
        keys_, dapl::RegionSpec{&zone_, made.bytes.data(), size, rights, false});
    return made;
  }

  /// Queues an operation on all of `local`, in about so many segments. The rest can be filled in.
  dapl::Work& post(dapl::Operation operation, const Memory& local, std::size_t segments = 1) {
    const std::size_t size = local.bytes.size();
    auto& list = segment_lists_.emplace_back();
    for (std::size_t at = 0, step = size / segments + 1; at < size; at += step) {
      list.push_back({local.address() + at, static_cast<std::uint32_t>(std::min(step, size - at)),
                      local.key()});
    }
    dapl::WorkQueue& queue = operation == dapl::Operation::receive ? receives_ : requests_;
    dapl::Work& work = queue.spare();
    work = {.length = static_cast<std::uint32_t>(size),
            .segment_count = static_cast<std::uint16_t>(list.size()),
            .operation = operation};
    if (list.size() == 1) work.only_segment = list[0];
    if (list.size() > 1) work.many_segments = list.data();
    queue.push();
    return work;
  }

  dapl::Work& post(dapl::Operation operation, const Memory& local, const Memory& remote,
                   std::size_t segments = 1) {
    dapl::Work& work = post(operation, local, segments);
    work.remote_address = remote.address();
    work.remote_key = remote.key();
    return work;
  }

  /// What a socket with room for `limit` bytes would be given in one call.
  Octets write(std::size_t limit = SIZE_MAX) {
    Octets written;
    if (!outbound.fill(*batch_)) return written;
    for (const iovec& vector : batch_->vectors()) {
      const auto* data = static_cast<const std::byte*>(vector.iov_base);
      written.insert(written.end(), data, data + std::min(vector.iov_len, limit - written.size()));
    }
    outbound.commit(*batch_, written.size());
    return written;
  }

  Octets final_output() {
    const auto output = outbound.final_output();
    return output ? Octets(output->bytes().begin(), output->bytes().end()) : Octets();
  }

  /// Takes in what one read from a socket would, placing it directly as far as it can.
  dapl::tcp::Inbound::Stop read(dapl::Bytes bytes = {}) {
    if (unconsumed_.empty() && !outbound.terminated()) {
      std::array<iovec, 4> vectors{};
      const std::size_t count = inbound.destination(vectors).vectors;
      for (const iovec& vector : std::span(vectors).first(count)) {
        const std::size_t piece = std::min(vector.iov_len, bytes.size());
        std::copy_n(bytes.begin(), piece, static_cast<std::byte*>(vector.iov_base));
        inbound.placed(piece);
        bytes = bytes.subspan(piece);
      }
    }
    unconsumed_.insert(unconsumed_.end(), bytes.begin(), bytes.end());
    dapl::Bytes rest = unconsumed_;
    const auto stop = inbound.consume(rest);
    unconsumed_.erase(unconsumed_.begin(), unconsumed_.end() - std::ssize(rest));
    return stop;
  }

  void complete_request(dapl::Status status) noexcept override {
    requests_.pop();
    completed.push_back(status);
  }
  void complete_receive(dapl::Status status, const dapl::Arrival& arrival) noexcept override {
    receives_.pop();
    received.push_back({status, arrival});
  }
  void ended(dapl::Outcome, std::string_view cause, dapl::Bytes) noexcept override {
    if (!ending) ending = cause;
  }
  void claim_shared_receive(std::uint32_t) noexcept override {}
  void established(std::uint16_t, dapl::Bytes) noexcept override {}
  void device_error() noexcept override {}
  void peer_found(const dapl::DatagramPeer&, dapl::Bytes) noexcept override {}
  void peer_failed(const dapl::Address&, dapl::Outcome, std::string_view,
                   dapl::Bytes) noexcept override {}

 private:
  static constexpr std::uint32_t queue_depth = 256;

  const dapl::Work* claim_from_shared_queue() noexcept override { return nullptr; }

  dapl::Zone zone_;
  dapl::soft::Keys keys_;
  dapl::tcp::BufferPool buffers_;
  std::unique_ptr<dapl::tcp::Batch> batch_{new dapl::tcp::Batch};
  std::deque<Memory> memories_;
  std::deque<std::vector<dapl::Segment>> segment_lists_;
  Octets unconsumed_;

 public:
  dapl::tcp::Outbound outbound{*this, keys_, {&zone_, 1}, buffers_};
  dapl::tcp::Inbound inbound{*this, keys_, {&zone_, 1}, outbound, buffers_};
  std::vector<dapl::Status> completed;
  std::vector<Received> received;
  std::optional<std::string> ending;
};

}  // namespace tcp_test
