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
  if (socket.connect(listener_name(qualifier)) != 0) throw support::Failure("cannot reach the listener");
  return socket;
}

MockPeer::MockPeer(Qualifier qualifier) : socket_(dial(qualifier)) {
  socket_.send({Greeting::Step::request, 4, 4});
}

void MockPeer::finish_handshake() {
  Packet packet;
  Descriptor file;
  await_packet(socket_, packet, &file);
  shared_ = map_shared_file(file);
  socket_.send({Greeting::Step::ready});
}

void MockPeer::write(Kind kind, std::uint8_t flags, std::uint32_t size, const Subject& subject,
                     std::uint64_t word) {
  Cell& cell = shared_->storage[0].requests.cells.at(cells_);
  std::memcpy(cell.body.data(), &subject, sizeof subject);
  std::memcpy(cell.body.data() + sizeof subject, &word, sizeof word);
  cell.label =
      std::bit_cast<std::uint64_t>(Label{request_geometry.lap(cells_++), kind, flags, size});
  ring();
}

}  // namespace dapl::shm
