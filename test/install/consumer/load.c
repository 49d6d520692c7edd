/* Loads a DAT library by name and opens "tcp" through it, as Intel MPI does: load NAME MAJOR MINOR
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef unsigned (*OpenFunction)(const char*, int, void**, void**, unsigned, unsigned, int);

int main(int argc, char** argv) {
  void* library = argc == 4 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  OpenFunction open_adapter = library != NULL ? (OpenFunction)dlsym(library, "dat_ia_openv") : NULL;
  if (open_adapter == NULL) {
    fprintf(stderr, "%s\n", argc == 4 ? dlerror() : "usage: load NAME MAJOR MINOR");
    return 1;
  }
  void* async_evd = NULL;
  void* ia = NULL;
  return open_adapter("tcp", 8, &async_evd, &ia, atoi(argv[2]), atoi(argv[3]), 1) != 0;
}
