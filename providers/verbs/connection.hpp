#pragma once

#include <cstdint>
#include <memory>

#include "providers/verbs/handshake.hpp"
#include "providers/verbs/queue_pair.hpp"

namespace dapl::verbs {

/// A reliable or unreliable connection, over either set-up.
class ConnectedPair final : public QueuePair, private Handshake::Owner {
 public:
  ConnectedPair(Adapter& adapter, ConnectionHost& host, const ConnectionSpec& spec);
  ~ConnectedPair() override;

  void connect(const ConnectSpec& spec) override;
  void accept(Request& request, Bytes private_data) override;
  bool finish_disconnect() noexcept override { return !handshake_->begin_close(); }

 private:
  Offer offer(Bytes private_data) const noexcept;
  void limit_reads_out(std::uint8_t depth) noexcept override;
  void prepare(const Path& path) override;
  void established(Bytes private_data) noexcept override;
  void ended(Outcome outcome, std::string_view cause, Bytes reject_data) noexcept override;
  void first_message_arrived() noexcept override;
  void prompt_peer() noexcept;
  bool is_in_error_state() const noexcept;

  Service service_;
  /// As asked for, and then as agreed with the peer.
  std::uint8_t reads_in_, reads_out_;
  bool accepted_ = false, established_ = false;
  std::uint8_t empty_writes_ = 0;
  Timer empty_write_timer_;
  std::unique_ptr<Handshake> handshake_;
};

}  // namespace dapl::verbs
