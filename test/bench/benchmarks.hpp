#pragma once

#include "test/bench/team.hpp"

namespace dapple::bench {

// latency.cpp
void send_latency(Team& team, const Options& options);
void touched_send_latency(Team& team, const Options& options);
void latency_beside_idle(Team& team, const Options& options);
void wait_latency(Team& team, const Options& options);
void write_dequeue_latency(Team& team, const Options& options);
void write_spin_latency(Team& team, const Options& options);
void write_burst_latency(Team& team, const Options& options);
void all_to_all(Team& team, const Options& options);

// stream.cpp
void send_stream(Team& team, const Options& options);
void touched_send_stream(Team& team, const Options& options);
void write_stream(Team& team, const Options& options);
void read_stream(Team& team, const Options& options);
void many_regions(Team& team, const Options& options);

// scale.cpp
void many_endpoints(Team& team, const Options& options);
void connect_rate(Team& team, const Options& options);
void huge_message(Team& team, const Options& options);
void open_cycles(Team& team, const Options& options);
void churn(Team& team, const Options& options);

// server.cpp
void two_threads(Team& team, const Options& options);
void beside_bulk(Team& team, const Options& options);
void idle_cost(Team& team, const Options& options);
void hogged_core(Team& team, const Options& options);
void busy_connections(Team& team, const Options& options);

// floors.cpp
void socket_latency(Team& team, const Options& options);
void socket_stream(Team& team, const Options& options);
void socket_connect_rate(Team& team, const Options& options);
void cache_line_latency(Team& team, const Options& options);
void cross_process_write_latency(Team& team, const Options& options);
void copy_stream(Team& team, const Options& options);

}  // namespace dapple::bench
