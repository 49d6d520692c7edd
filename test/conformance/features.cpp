#include "test/conformance/features.hpp"

#include <array>

#include "test/conformance/usage.hpp"

namespace conformance {
namespace {

using support::Adapter;

bool takes_flag(const Adapter& adapter, DAT_COMPLETION_FLAGS flag) {
  return (adapter.provider().completion_flags_supported & flag) != 0;
}

bool takes_memory(const Adapter& adapter, DAT_MEM_TYPE type) {
  return (adapter.provider().lmr_mem_types_supported & type) != 0;
}

}  // namespace

namespace feature {

const Feature sends_wait{"Sends wait for receives", [](const Adapter& adapter) {
                           return adapter.advertises("DAPPLE_SENDS_WAIT_FOR_RECEIVES");
                         }};
const Feature provider_endpoints{"Endpoints made by the provider", [](const Adapter& adapter) {
                                   return adapter.provider().ep_creator != DAT_PSP_CREATES_EP_NEVER;
                                 }};
const Feature solicited{"Solicited completions", [](const Adapter& adapter) {
                          return takes_flag(adapter, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
                        }};
const Feature unsignalled{"Unsignalled completions", [](const Adapter& adapter) {
                            return takes_flag(adapter, DAT_COMPLETION_UNSIGNALLED_FLAG);
                          }};
const Feature lmr_of_lmr{"LMR over another LMR", [](const Adapter& adapter) {
                           return takes_memory(adapter, DAT_MEM_TYPE_LMR);
                         }};
const Feature shared_memory{"LMR over shared memory", [](const Adapter& adapter) {
                              return takes_memory(adapter, DAT_MEM_TYPE_SHARED_VIRTUAL);
                            }};
const Feature zero_based{"Zero-based addresses", [](const Adapter& adapter) {
                           return adapter.limits().zb_supported == DAT_TRUE;
                         }};
const Feature rmrs{"RMRs", [](const Adapter& adapter) { return adapter.limits().max_rmrs > 0; }};
const Feature endpoint_rmrs{"RMRs for one endpoint", [](const Adapter& adapter) {
                              return adapter.limits().max_rmrs > 0 &&
                                     adapter.provider().rmr_scope_supported != DAT_RMR_SCOPE_PZ;
                            }};
const Feature invalidate{"Send with invalidate", [](const Adapter& adapter) {
                           return adapter.advertises("DAPPLE_SEND_WITH_INVALIDATE");
                         }};
const Feature srqs{"Shared receive queues", [](const Adapter& adapter) {
                     return adapter.provider().srq_supported == DAT_TRUE;
                   }};
const Feature watermarks{"Watermarks", [](const Adapter& adapter) {
                           return adapter.provider().srq_watermarks_supported != 0;
                         }};
const Feature ib_extension{"IB extension", [](const Adapter& adapter) {
                             return adapter.limits().extension_supported == DAT_EXTENSION_IB;
                           }};
const Feature fetch_and_add{"Fetch-and-add", [](const Adapter& adapter) {
                              return adapter.advertises("DAT_IB_FETCH_AND_ADD");
                            }};
const Feature compare_and_swap{"Compare-and-swap", [](const Adapter& adapter) {
                                 return adapter.advertises("DAT_IB_CMP_AND_SWAP");
                               }};
const Feature immediate_data{"Write with immediate data", [](const Adapter& adapter) {
                               return adapter.advertises("DAT_IB_IMMED_DATA");
                             }};
const Feature counters{"Counters",
                       [](const Adapter& adapter) { return adapter.advertises("DAT_COUNTERS"); }};
const Feature diagnostics{"Usage and causes of failure",
                          [](const Adapter& adapter) { return usage_of(adapter).has_value(); }};

}  // namespace feature

std::span<const Feature* const> all_features() {
  // These three are listed, but tested with the verbs provider and with kDAPL.
  static const Feature unreliable_connections{
      "UC endpoints", [](const Adapter& adapter) { return adapter.advertises("DAPPLE_UC"); }};
  static const Feature datagrams{
      "UD endpoints", [](const Adapter& adapter) { return adapter.advertises("DAT_IB_UD"); }};
  static const Feature reserved_lmr{"Reserved LMR (kDAPL)", [](const Adapter& adapter) {
                                      return adapter.advertises("DAPPLE_RESERVED_LMR");
                                    }};

  using namespace feature;
  static constexpr std::array all{&sends_wait,
                                  &provider_endpoints,
                                  &solicited,
                                  &unsignalled,
                                  &lmr_of_lmr,
                                  &shared_memory,
                                  &zero_based,
                                  &reserved_lmr,
                                  &rmrs,
                                  &endpoint_rmrs,
                                  &invalidate,
                                  &srqs,
                                  &watermarks,
                                  &ib_extension,
                                  &fetch_and_add,
                                  &compare_and_swap,
                                  &immediate_data,
                                  &counters,
                                  &unreliable_connections,
                                  &datagrams,
                                  &diagnostics};
  return all;
}

}  // namespace conformance
