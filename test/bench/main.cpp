#include "test/bench/benchmarks.hpp"
#include "test/bench/command_line.hpp"

int main(int argc, char** argv) {
  using namespace dapple::bench;
  static constexpr Benchmark benchmarks[] = {
      {"latency", 2, send_latency, "half a round trip of sends, polling (-n: that many, cold)"},
      {"latency-touch", 2, touched_send_latency, "the same, writing and reading every byte"},
      {"latency-idle", 2, latency_beside_idle, "the same beside COUNT idle connections"},
      {"wait-latency", 2, wait_latency, "the same in dat_evd_wait"},
      {"write-dequeue", 2, write_dequeue_latency, "RDMA writes seen in memory, between dequeues"},
      {"write-spin", 2, write_spin_latency, "RDMA writes seen in memory, with no call"},
      {"write-burst", 2, write_burst_latency, "the same, after 32 dequeues each time"},
      {"all-to-all", 16, all_to_all, "one exchange among 16 ranks on two cores"},
      {"send", 2, send_stream, "one of a stream of sends, 64 in flight"},
      {"send-touch", 2, touched_send_stream, "the same, writing and reading every byte"},
      {"write", 2, write_stream, "the same for RDMA writes"},
      {"read", 2, read_stream, "the same for RDMA reads"},
      {"regions", 2, many_regions, "a write before and after registering COUNT regions"},
      {"endpoints", 2, many_endpoints, "the cost of COUNT connections after ROUNDS round trips"},
      {"connect", 2, connect_rate, "one of COUNT cycles of connect, accept and disconnect"},
      {"huge", 2, huge_message, "one send of BYTES, and the extra memory it takes"},
      {"cycles", 1, open_cycles, "growth over COUNT cycles of open and close"},
      {"churn", 2, churn, "growth over SECONDS of mixed traffic and connections"},
      {"two-threads", 1, two_threads, "a message of two threads in one IA, and in an IA each"},
      {"beside-bulk", 2, beside_bulk, "a round trip beside writes of BYTES, in their IA and not"},
      {"idle-cost", 2, idle_cost, "CPU for a message each millisecond, and on a socket"},
      {"hogged-core", 2, hogged_core, "a round trip on a busy core, and on a socket"},
      {"busy", 2, busy_connections, "CPU for a round trip on COUNT connections"},
      {"socket-latency", 2, socket_latency, "floor: latency on a bare spinning socket"},
      {"socket-send", 2, socket_stream, "floor: one system call a message"},
      {"socket-connect", 2, socket_connect_rate, "floor: connect on bare sockets"},
      {"cache-line", 2, cache_line_latency, "floor: latency of a bare cache line"},
      {"vm-write", 2, cross_process_write_latency, "floor: latency of process_vm_writev"},
      {"memcpy", 1, copy_stream, "floor: one core copying BYTES"},
  };
  return run_command_line(benchmarks, argc, argv);
}
