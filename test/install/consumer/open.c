/* The smallest consumer. It succeeds only on Dapple, which alone has an adapter named "tcp". */
#ifndef HEADER
#define HEADER <dat2/udat.h>
#endif
#include HEADER

#include <stdio.h>

int main(void) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia;
  DAT_RETURN code = dat_ia_open("tcp", 8, &async_evd, &ia);
  if (code == DAT_SUCCESS) code = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
  if (code != DAT_SUCCESS) fprintf(stderr, "cannot open and close tcp: 0x%x\n", (unsigned)code);
  return code != DAT_SUCCESS;
}
