// Preloaded, it gives every device the identity of an mlx5 card and changes nothing else, so that a
// benchmark on Soft-RoCE counts the instructions of the path that a card takes.
#include <dlfcn.h>

#include "test/verbs/cards.hpp"

extern "C" int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  static auto* const real = reinterpret_cast<decltype(ibv_query_device)*>(
      dlsym(dlopen("libibverbs.so.1", RTLD_NOW), __func__));
  const int result = real(context, attributes);
  attributes->vendor_id = verbs_test::mlx5.vendor;
  attributes->vendor_part_id = verbs_test::mlx5.part;
  return result;
}
