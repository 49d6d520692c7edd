// The request and reply that open a stream (RFC 5044, RFC 6581), and what follows from them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "providers/tcp/wire.hpp"

namespace dapl::tcp {

/// The empty message by which an initiator says that it is ready to receive.
enum class Ready : std::uint8_t { none, send, write, read };

/// How many reads and atomics may be in flight, inbound (IRD) and outbound (ORD).
struct Depths {
  /// Stands for a depth that is left to the consumers to agree on (RFC 6581, section 9.1).
  static constexpr std::uint16_t unstated = 0x3fff;

  std::uint16_t in = 0, out = 0;

  bool operator==(const Depths&) const = default;
};

/// An MPA request or reply frame.
struct StartupFrame {
  enum class Kind : std::uint8_t { request, reply };

  /// RFC 6581's prefix to the private data.
  struct Enhanced {
    Depths depths;
    bool peer_to_peer = false;
    bool ready_by_send = false, ready_by_write = false, ready_by_read = false;

    bool operator==(const Enhanced&) const = default;
  };

  static constexpr std::size_t header_size = 20;
  static constexpr std::size_t max_size = header_size + 512;

  Kind kind = Kind::request;
  std::uint8_t revision = 2;
  bool markers = false;
  bool crc = false;
  bool rejected = false;
  std::optional<Enhanced> enhanced;
  Bytes private_data;

  std::vector<std::byte> encode() const;
};

struct ParsedStartupFrame {
  enum class State : std::uint8_t { partial, malformed, whole };
  State state;
  std::size_t size = 0;
  /// Its private data points into the input.
  StartupFrame startup;
};

ParsedStartupFrame parse_startup_frame(StartupFrame::Kind kind, Bytes input) noexcept;

/// What the request and the reply have settled.
struct Terms {
  bool crc = false;
  /// For the consumer's reads and atomics.
  Depths depths;
  Ready ready = Ready::none;
  /// The agreed ORD, which also covers the empty reads that confirm writes.
  std::uint16_t wire_reads_out = 0;
  /// Whether set-up went as it does between two Dapple ends, so that notices are worth sending.
  bool may_be_dapple = false;
  /// Whether set-up went as it does with Linux's Soft-iWARP, which must not be sent an empty read.
  /// If one arrives while that driver is sending, it answers with the data of its own last request,
  /// or ends the connection.
  bool may_be_soft_iwarp = false;
};

StartupFrame make_request(Depths own, bool crc, Bytes private_data) noexcept;
StartupFrame make_acceptance(const StartupFrame& request, Depths own, bool crc,
                             Bytes private_data) noexcept;

/// The responder's terms, from its own acceptance.
Terms responder_terms(const StartupFrame& acceptance, Depths own) noexcept;
/// Empty if the acceptance asks for something that make_request did not offer.
std::optional<Terms> initiator_terms(const StartupFrame& acceptance, Depths own, bool crc) noexcept;

/// A consumer's rejection carries its data; the provider's own has none.
std::vector<std::byte> encode_rejection(const StartupFrame& request, std::optional<Bytes> data);
/// The consumer's data, or empty if it was not a consumer that rejected.
std::optional<Bytes> rejection_data(const StartupFrame& rejection) noexcept;

}  // namespace dapl::tcp
