// exchange ADAPTER [threaded]: a correct consumer, to be run under limits and checkers. One process
// sends and writes into memory that the other has never initialised.
#include <cstdio>
#include <memory>
#include <optional>

#include "test/faults/remote.hpp"
#include "test/faults/require.hpp"
#include "test/support/background.hpp"

namespace {

using namespace support;
using faults::End;
using faults::require;

constexpr std::array<std::size_t, 4> sizes{64, 3000, 70000, 1 << 20};
constexpr int rounds = 3;

/// Registered memory, fresh from the heap.
struct Fresh {
  Fresh(Adapter& adapter, std::size_t size)
      : memory(new std::uint8_t[size]), buffer(adapter.register_memory({memory.get(), size})) {}
  ~Fresh() { dat_lmr_free(buffer.lmr); }

  std::unique_ptr<std::uint8_t[]> memory;
  Buffer buffer;
};

/// A send sets fewer fields of its slot in the queue than a read does.
void send_behind_a_read(const End& end) {
  end.endpoint.read(end.memory, end.peer_memory);
  end.endpoint.send(end.memory);
  for (int done = 0; done < 2; ++done) next_success(end.endpoint.request_evd);
}

void produce(End& end, const Channel& consumer) {
  send_behind_a_read(end);
  for (const std::size_t size : sizes) {
    for (int round = 0; round < rounds; ++round) {
      const Fresh from(end.adapter, size);
      // The rest stays uninitialised, as a structure's padding does.
      from.buffer.slice(0, size - 8).fill(size);
      end.endpoint.send(from.buffer);
      next_success(end.endpoint.request_evd);
      from.buffer.fill(size);
      const auto target = consumer.receive<DAT_RMR_TRIPLET>();
      for (int again = 0; again < 2; ++again) {
        end.endpoint.write(from.buffer, target);
        next_success(end.endpoint.request_evd);
        consumer.notify();
        consumer.await();
      }
    }
  }
}

void consume(End& end, const Channel& producer, bool threaded) {
  const Fresh first(end.adapter, 8);
  end.endpoint.recv(first.buffer);
  next_success(end.endpoint.recv_evd);
  for (const std::size_t size : sizes) {
    for (int round = 0; round < rounds; ++round) {
      const Fresh into(end.adapter, size);
      const auto reap = [&] { return next_success(end.endpoint.recv_evd), DAT_SUCCESS; };
      std::optional<Background> reaper;
      if (threaded) reaper.emplace(reap);
      end.endpoint.recv(into.buffer);
      if (threaded) {
        reaper->result();
      } else {
        reap();
      }
      require(into.buffer.slice(0, size - 8).holds(size), "a message was damaged");

      const Fresh target(end.adapter, size);
      producer.send(target.buffer.remote());
      for (int again = 0; again < 2; ++again) {
        producer.await();
        require(target.buffer.holds(size), "a write was damaged");
        producer.notify();
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc >= 2, "usage: exchange ADAPTER [threaded]");
  faults::Remote producer(argv[1], 8, produce);
  consume(producer.near, producer.child.channel(), argc > 2);
  producer.child.join();
} catch (const std::exception& failure) {
  std::fprintf(stderr, "exchange: %s\n", failure.what());
  return 1;
}
