/* One end of a connection. peer.c is built once for each API, as a module that links to that API's
 * library, so that one process can hold all three. A failed step reports and exits. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

struct peer;

struct peer_address {
  struct sockaddr_in6 host;
  uint64_t qualifier;
};

struct peer_calls {
  struct peer* (*open)(const char* adapter);
  struct peer_address (*listen)(struct peer*);
  void (*start_connect)(struct peer*, struct peer_address);
  void (*accept)(struct peer*);
  void (*await_established)(struct peer*);
  /* Sends the key of a buffer that holds the pattern of `seed`. */
  void (*offer)(struct peer*, uint8_t seed);
  /* Receives that key, reads the buffer by RDMA and checks it. */
  void (*fetch)(struct peer*, uint8_t seed);
  void (*close)(struct peer*);
};
