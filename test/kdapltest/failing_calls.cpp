// Linked into a copy of kdapltest with --wrap. FAIL_CALL=N makes the Nth of these calls fail, by
// handing the library a null handle; and whatever the program leaks is reported.
#include <dat2/kdat.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace {

std::atomic<long> calls = 0;
std::atomic<long> open_adapters = 0;

template <typename Pointer>
Pointer* spoil(Pointer* argument, const char* call) {
  const char* const victim = std::getenv("FAIL_CALL");
  if (victim == nullptr || ++calls != std::strtol(victim, nullptr, 10)) return argument;
  std::printf("injected into %s\n", call);
  std::fflush(stdout);
  return nullptr;
}

[[gnu::destructor]] void report_open_adapters() {
  if (open_adapters != 0) std::fputs("leak: an IA is still open\n", stderr);
}

}  // namespace

// `parameters` declares them all, and the arguments after it pass on all but the first.
#define FAILING(call, parameters, ...)                      \
  extern "C" decltype(call) __real_##call;                  \
  extern "C" DAT_RETURN __wrap_##call parameters {          \
    return __real_##call(spoil(first, #call), __VA_ARGS__); \
  }

FAILING(dat_ia_query,
        (DAT_HANDLE first, DAT_EVD_HANDLE* b, DAT_IA_ATTR_MASK c, DAT_IA_ATTR* d,
         DAT_PROVIDER_ATTR_MASK e, DAT_PROVIDER_ATTR* f),
        b, c, d, e, f)
FAILING(dat_pz_create, (DAT_HANDLE first, DAT_HANDLE* b), b)
FAILING(dat_evd_kcreate,
        (DAT_HANDLE first, DAT_COUNT b, DAT_UPCALL_POLICY c, const DAT_UPCALL_OBJECT* d,
         DAT_EVD_FLAGS e, DAT_HANDLE* f),
        b, c, d, e, f)
FAILING(dat_psp_create,
        (DAT_HANDLE first, DAT_CONN_QUAL b, DAT_HANDLE c, DAT_PSP_FLAGS d, DAT_HANDLE* e), b, c, d,
        e)
FAILING(dat_psp_create_any,
        (DAT_HANDLE first, DAT_CONN_QUAL* b, DAT_HANDLE c, DAT_PSP_FLAGS d, DAT_HANDLE* e), b, c, d,
        e)
FAILING(dat_ep_create,
        (DAT_HANDLE first, DAT_HANDLE b, DAT_HANDLE c, DAT_HANDLE d, DAT_HANDLE e,
         const DAT_EP_ATTR* f, DAT_HANDLE* g),
        b, c, d, e, f, g)
FAILING(dat_ep_modify, (DAT_HANDLE first, DAT_EP_PARAM_MASK b, const DAT_EP_PARAM* c), b, c)
FAILING(dat_lmr_kcreate,
        (DAT_HANDLE first, DAT_MEM_TYPE b, DAT_REGION_DESCRIPTION c, DAT_VLEN d, DAT_HANDLE e,
         DAT_MEM_PRIV_FLAGS f, DAT_VA_TYPE g, DAT_MEM_OPTIMIZE_FLAGS h, DAT_HANDLE* i,
         DAT_LMR_CONTEXT* j, DAT_RMR_CONTEXT* k, DAT_VLEN* l, DAT_VADDR* m),
        b, c, d, e, f, g, h, i, j, k, l, m)
FAILING(dat_cr_accept, (DAT_HANDLE first, DAT_HANDLE b, DAT_COUNT c, DAT_PVOID d), b, c, d)
FAILING(dat_ep_post_recv,
        (DAT_HANDLE first, DAT_COUNT b, DAT_LMR_TRIPLET* c, DAT_DTO_COOKIE d,
         DAT_COMPLETION_FLAGS e),
        b, c, d, e)
FAILING(dat_ep_post_send,
        (DAT_HANDLE first, DAT_COUNT b, DAT_LMR_TRIPLET* c, DAT_DTO_COOKIE d,
         DAT_COMPLETION_FLAGS e),
        b, c, d, e)

extern "C" {

decltype(dat_ia_openv) __real_dat_ia_openv;
DAT_RETURN __wrap_dat_ia_openv(DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE* async_evd,
                               DAT_IA_HANDLE* ia, DAT_UINT32 major, DAT_UINT32 minor,
                               DAT_BOOLEAN thread_safe) {
  const DAT_RETURN result = __real_dat_ia_openv(spoil(name, "dat_ia_open"), length, async_evd, ia,
                                                major, minor, thread_safe);
  if (result == DAT_SUCCESS) ++open_adapters;
  return result;
}

// Only enabling is made to fail. How often that happens depends on timing, so only the first time.
decltype(dat_evd_modify_upcall) __real_dat_evd_modify_upcall;
DAT_RETURN __wrap_dat_evd_modify_upcall(DAT_EVD_HANDLE evd, DAT_UPCALL_POLICY policy,
                                        const DAT_UPCALL_OBJECT* upcall, DAT_UPCALL_FLAG flag) {
  static std::atomic_flag seen;
  return __real_dat_evd_modify_upcall(
      seen.test_and_set() ? evd : spoil(evd, "dat_evd_modify_upcall"), policy, upcall, flag);
}

// Ctrl-C ends the program this way, and no destructor runs.
decltype(raise) __real_raise;
int __wrap_raise(int signal) {
  report_open_adapters();
  return __real_raise(signal);
}

// A graceful close is refused while any object of the IA is left.
decltype(dat_ia_close) __real_dat_ia_close;
DAT_RETURN __wrap_dat_ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  --open_adapters;
  if (__real_dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) == DAT_SUCCESS) return DAT_SUCCESS;
  std::fputs("leak: an object was not freed\n", stderr);
  return __real_dat_ia_close(ia, flags);
}
}
