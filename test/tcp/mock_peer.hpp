// The far end of a loopback connection, played byte by byte by the test.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "providers/tcp/mpa.hpp"
#include "test/support/connection.hpp"
#include "test/support/descriptor.hpp"

namespace tcp_test {

using Octets = std::vector<std::byte>;

Octets frame(dapl::tcp::Header header, const Octets& payload = {}, bool crc = false);

/// A frame around one of RDMAP's own payloads.
template <class Payload>
Octets frame(dapl::tcp::Opcode opcode, std::uint32_t number, const Payload& payload) {
  Octets bytes(Payload::size);
  payload.encode(bytes.data());
  return frame({.opcode = opcode, .number = number}, bytes);
}

Octets operator+(Octets first, const Octets& second);

/// Reads throw if nothing comes within support::patience().
class MockPeer {
 public:
  struct Frame {
    dapl::tcp::Header header;
    Octets payload;
    bool crc_valid;
  };

  /// Not yet connected.
  MockPeer();
  explicit MockPeer(support::Descriptor socket);
  explicit MockPeer(support::Address to);

  void connect(support::Address to) const;
  void send(const Octets& bytes) const;
  /// Writes what the socket takes without waiting, and returns how much that was.
  std::size_t offer(dapl::tcp::Bytes bytes) const;
  void close() { socket_ = {}; }
  void reset();

  /// Its private data lasts until the next call.
  dapl::tcp::StartupFrame startup(dapl::tcp::StartupFrame::Kind kind);
  /// Nothing at the end of the stream.
  std::optional<Frame> next_frame() const;
  /// Skips to the Terminate, and throws if the stream ends without one.
  dapl::tcp::Terminate termination() const;
  /// Whether the stream ends before another byte comes.
  bool is_dropped() const;
  bool has_input() const;
  std::uint16_t remote_port() const;

 private:
  bool read(std::byte* to, std::size_t count) const;

  support::Descriptor socket_;
  Octets startup_;
};

class MockListener {
 public:
  MockListener();
  MockPeer accept() const;
  void close() { socket_ = {}; }
  const support::Address& address() const { return address_; }

 private:
  support::Descriptor socket_;
  support::Address address_;
};

/// An endpoint that has accepted a mock's request. Both may use number 1 on every queue.
struct MockedEndpoint {
  explicit MockedEndpoint(support::Adapter& adapter, bool crc = false,
                          const DAT_EP_ATTR& attributes = support::modest_attributes());

  support::Endpoint endpoint;
  MockPeer peer;
};

/// Sets an environment variable for as long as it lives.
class Setting {
 public:
  Setting(const char* name, const char* value);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
};

}  // namespace tcp_test
