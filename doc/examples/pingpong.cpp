// A ping-pong in C++: the client sends a number, and the server sends it back.
//
//   c++ -std=c++20 pingpong.cpp -o pingpong $(pkg-config --cflags --libs dat2)
//   ./pingpong tcp 7000 &            the server; qualifier 0 takes a free one
//   ./pingpong tcp 7000 127.0.0.1    the client
#include <dat2/dapple.hpp>
#include <iostream>

using namespace std::chrono_literals;

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) throw std::runtime_error("usage: ADAPTER QUALIFIER [SERVER]");
  constexpr unsigned rounds = 1000;
  const bool is_client = argc == 4;
  std::array<unsigned, 2> memory{};
  unsigned& outgoing = memory[0];
  unsigned& incoming = memory[1];

  const dapple::Ia ia(argv[1]);
  const dapple::Pz pz(ia);
  const dapple::Lmr lmr(pz, memory);
  const dapple::Evd receives(ia, 8, DAT_EVD_DTO_FLAG);
  const dapple::Evd sends(ia, 8, DAT_EVD_DTO_FLAG);
  const dapple::Evd connections(ia, 8, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG);
  const dapple::Endpoint endpoint(pz, receives, sends, connections);
  endpoint.post_recv(lmr.segment(incoming));

  if (is_client) {
    endpoint.connect(ia.resolve(argv[3]), std::stoull(argv[2]), 30s);
  } else {
    const dapple::Psp listener(ia, connections, std::stoull(argv[2]));
    std::cout << "listening on qualifier " << listener.qualifier() << std::endl;
    connections.expect<dapple::ConnectionRequest>().accept(endpoint);
  }
  connections.expect(DAT_CONNECTION_EVENT_ESTABLISHED);

  const auto send = [&](unsigned number) {
    outgoing = number;
    endpoint.post_send(lmr.segment(outgoing));
    sends.expect<dapple::Completion>(30s);  // until then, the buffer is the provider's
  };
  for (unsigned round = 1; round <= rounds; ++round) {
    if (is_client) send(round);
    receives.expect<dapple::Completion>(30s);
    if (incoming != round) throw std::runtime_error("another number came");
    endpoint.post_recv(lmr.segment(incoming));  // before the peer is prompted to send again
    if (!is_client) send(round);
  }
  if (!is_client) endpoint.disconnect();
  connections.expect(DAT_CONNECTION_EVENT_DISCONNECTED, 30s);
  if (is_client) std::cout << rounds << " round trips\n";
} catch (const std::exception& error) {
  std::cerr << "pingpong: " << error.what() << '\n';
  return 1;
}
