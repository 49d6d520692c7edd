#include "test/shm/mock_peer.hpp"

#include "test/support/events.hpp"

namespace dapl::shm {

Socket::Received await_packet(const Socket& socket, Packet& packet, Descriptor* file) {
  auto received = Socket::Received::nothing;
  support::eventually([&] {
    received = socket.receive(packet, file);
    return received != Socket::Received::nothing;
  });
  return received;
}

bool is_closed_by_peer(const Socket& socket) {
  Packet packet;
  return await_packet(socket, packet) == Socket::Received::closed;
}

Socket dial(Qualifier qualifier) {
  Socket socket = Socket::open(DAT_RESOURCE_TEP);
  if (socket.connect(listener_name(qualifier)) != 0)
    throw support::Failure("cannot reach the listener");
  return socket;
}

Descriptor ready_file() { return create_shared_file("mock-ready", sizeof(ReadySet)); }

MockPeer::MockPeer(Qualifier qualifier) : socket_(dial(qualifier)) {
  socket_.send({Handshake::Step::request, 4, 4});
}

void MockPeer::finish_handshake() {
  Packet packet;
  Descriptor file;
  await_packet(socket_, packet);
  await_packet(socket_, packet, &file);
  shared_ = map_shared_file<Shared>(file);
  socket_.send({Handshake::Step::ready}, ready_file().get());
}

void MockPeer::write(Kind kind, std::uint8_t flags, std::uint32_t size,
                     const MessageHeader& message, std::uint64_t word) {
  Cell& cell = shared_->storage[0].requests.cells.at(cells_);
  std::memcpy(cell.body.data(), &message, sizeof message);
  std::memcpy(cell.body.data() + sizeof message, &word, sizeof word);
  cell.header = CellHeader(lap_of(cells_++), kind, flags, size).word();
  ring();
}

}  // namespace dapl::shm
