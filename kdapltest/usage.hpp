// What --help prints.
#pragma once

#include <string_view>

namespace kdapltest {

inline constexpr std::string_view usage =
    R"(Usage: kdapltest [-T S] [--max-memory SIZE]
       kdapltest -T T -s SERVER [-i N] [-t N] [-w N] [-VPr] OP...
       kdapltest -T P -s SERVER [-i N] [-p N] [-P] TYPE [SIZE [SEGMENTS]]
       kdapltest -T B -s SERVER [-i N] [-p N] [-P]
       kdapltest -T M [--duration SECONDS] [--threshold RATE] HOST...
       kdapltest -T L [-m MAX] [-w WIDTH] [limit_NAME...]
       kdapltest -T Q -s SERVER

Tests and times a DAT adapter. The other end may be kdapltest or dapltest.

  -T S  the server                      -T B  latency and bandwidth by size
  -T T  a list of operations, repeated  -T M  every pair of a fabric's hosts
  -T P  the speed of one operation      -T L  the adapter's limits
  -T Q  ask the server to quit

  -D ADAPTER    the adapter (tcp, which is loopback only); auto reaches other
                hosts, and datinfo lists the rest
  -s SERVER     the name or address of the server's adapter
  -n QUALIFIER  where the server listens (62000); with 0 it takes a free one
  -f SCRIPT     take arguments, or hosts, from a file
  -R QOS        BE, HT, LL, EC or PM (BE)
  -d            trace the test; twice, the library too
  -i N          iterations (1000; 4000 with -T B)
  -t N, -w N    threads (1), and endpoints for each thread (1)
  -V            validate the data
  -P, -m p      poll for completions instead of taking upcalls
  -r            connect through reserved service points
  -p N          operations in flight (256)
  -m N, -w N    with -T L: stop at N objects (1000), over N opens (1)
  --duration SECONDS  with -T P: run so long, with a line each second;
                      with -T M: the time for each pair (1)
  --streams N         with -T P: run on N connections at once
  --bidirectional     with -T P: run from the server too, at the same time
  --threshold RATE    with -T M: fail pairs under it, as in 900Mbit or 1.1GB
  --sweep[=MIN:MAX]   repeat the test, doubling the segment size (8:1M)
  --json              print results as JSON
  --timeout SECONDS   give up on a silent peer (30)
  --max-memory SIZE   buffer memory for all clients together (2G)

  TYPE is SR, RW, RR (send, RDMA write, RDMA read), or FA, CS (the atomics)
  OP is: client|server SR|RW|RR [SIZE [SEGMENTS]] [-f]
  NAME is: ia, pz, evd, ep, rsp, psp, lmr, rpost or size_lmr
  In a count, 1K is 1000. A SIZE is in bytes, and there 1K or 1KiB is 1024.

Examples:
  kdapltest -T S &
  kdapltest -T B -s 127.0.0.1
  kdapltest -T P -s 127.0.0.1 --duration 5 --bidirectional RW
  kdapltest -T T -s 127.0.0.1 -V -t 2 -w 4 client RW 64K server RR 4096 4
  kdapltest -T M -D auto node1 node2 node3 node4
  kdapltest -T Q -s 127.0.0.1

Exit status: 0 success, 1 failure, 2 bad command line, 128 + N for signal N.)";

}  // namespace kdapltest
