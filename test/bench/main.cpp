#include "test/bench/benchmarks.hpp"
#include "test/bench/command_line.hpp"

int main(int argc, char** argv) {
  using namespace dapple::bench;
  static constexpr Benchmark benchmarks[] = {
      {"latency", 2, send_latency, "half a round trip of sends, polling (-n: that many, cold)"},
      {"wait-latency", 2, wait_latency, "the same in dat_evd_wait"},
      {"write-dequeue", 2, write_dequeue_latency, "RDMA writes seen in memory, between dequeues"},
      {"write-spin", 2, write_spin_latency, "RDMA writes seen in memory, with no call"},
      {"all-to-all", 16, all_to_all, "one exchange among 16 ranks on two cores"},
      {"send", 2, send_stream, "one of a stream of sends, 64 in flight"},
      {"write", 2, write_stream, "the same for RDMA writes"},
      {"read", 2, read_stream, "the same for RDMA reads"},
      {"regions", 2, many_regions, "a write before and after registering COUNT regions"},
      {"endpoints", 2, many_endpoints, "the cost of COUNT connections after ROUNDS round trips"},
      {"connect", 2, connect_rate, "one of COUNT cycles of connect, accept and disconnect"},
      {"huge", 2, huge_message, "one send of BYTES, and the extra memory it takes"},
      {"cycles", 1, open_cycles, "growth over COUNT cycles of open and close"},
      {"churn", 2, churn, "growth over SECONDS of mixed traffic and connections"},
      {"socket-latency", 2, socket_latency, "floor: latency on a bare spinning socket"},
      {"socket-send", 2, socket_stream, "floor: one system call a message"},
      {"socket-connect", 2, socket_connect_rate, "floor: connect on bare sockets"},
      {"cache-line", 2, cache_line_latency, "floor: latency of a bare cache line"},
      {"memcpy", 1, copy_stream, "floor: one core copying BYTES"},
  };
  return run_command_line(benchmarks, argc, argv);
}
