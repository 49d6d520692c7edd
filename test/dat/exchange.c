/* Connects two peers in one process, and moves checked data each way.
 *
 *   exchange SERVER_MODULE SERVER_ADAPTER CLIENT_MODULE CLIENT_ADAPTER [REGISTRY]
 *
 * It links to no DAT library, and loads everything with RTLD_LOCAL, as plug-in hosts do. REGISTRY
 * is a libdat2.so.2 to use instead of ours. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/dat/peer.h"

static void* load(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    exit(2);
  }
  return library;
}

int main(int argc, char** argv) {
  if (argc != 5 && argc != 6) return 2;
  if (argc == 6) load(argv[5]);
  const struct peer_calls* serve = dlsym(load(argv[1]), "peer_calls");
  const struct peer_calls* call = dlsym(load(argv[3]), "peer_calls");

  struct peer* server = serve->open(argv[2]);
  struct peer* client = call->open(argv[4]);
  call->start_connect(client, serve->listen(server));
  serve->accept(server);
  call->await_established(client);
  serve->await_established(server);

  call->offer(client, 1);
  serve->fetch(server, 1);
  serve->offer(server, 2);
  call->fetch(client, 2);

  call->close(client);
  serve->close(server);
  puts("exchanged");
  return 0;
}
