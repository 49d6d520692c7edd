// What --help prints.
#pragma once

#include <string_view>

namespace kdapltest {

inline constexpr std::string_view usage =
    R"(Usage: kdapltest [-T S] [--max-memory BYTES]                        server
       kdapltest -T T -s SERVER [-i N] [-t N] [-w N] [-VPr] OP...   transaction test
       kdapltest -T P -s SERVER [-i N] [-p N] [-m b|p] RR|RW [SIZE [SEGMENTS]]
                                                                    performance test
       kdapltest -T B -s SERVER [-i N] [-p N] [-P]                  latency and bandwidth by size
       kdapltest -T L [-m MAX] [-w WIDTH] [limit_NAME...]           limit tests
       kdapltest -T Q -s SERVER                                     ask the server to quit
       kdapltest -f SCRIPT                                          take arguments from a file

Tests and times a DAT adapter. The other end may be kdapltest or dapltest.

  -D ADAPTER    the interface adapter (tcp, which is loopback only); datinfo lists them
  -s SERVER     the name or address of the server's adapter
  -n QUALIFIER  where the server listens (62000); with 0 a server takes a free one
  -R QOS        BE, HT, LL, EC or PM (BE)
  -d            trace the test; twice, the library too
  -i N          iterations (1000; 4000 with -T B)
  -t N, -w N    threads (1), and endpoints for each thread (1)
  -V            validate the data
  -P, -m p      poll for completions instead of taking upcalls
  -r            connect through reserved service points
  -p N          operations in flight (256)
  -m N, -w N    with -T L: stop at N objects (1000), spread over N opens of the adapter (1)
  --sweep[=MIN:MAX]  repeat the test, doubling the segment size (8:1M)
  --json             print results as JSON
  --timeout SECONDS  give up on a silent peer (30)
  --max-memory BYTES buffer memory for all clients together (2G)

  OP is: client|server SR|RW|RR [SIZE [SEGMENTS]] [-f]
         a send, RDMA write or RDMA read of SEGMENTS (1) times SIZE (4096) bytes
  NAME is: ia, pz, evd, ep, rsp, psp, lmr, rpost or size_lmr

Examples:
  kdapltest -T S &
  kdapltest -T B -s 127.0.0.1
  kdapltest -T T -s 127.0.0.1 -V -t 2 -w 4 client RW 64K server RR 4096 4
  kdapltest -T P -s 127.0.0.1 --sweep=4K:1M --json RR
  kdapltest -T Q -s 127.0.0.1
  kdapltest -T L -D shm -m 100 limit_ep

Exit status: 0 success, 1 failure, 2 bad command line, 128 + N interrupted by signal N.)";

}  // namespace kdapltest
