#include "test/bench/adapter.hpp"

#include <dlfcn.h>

#include <string>

namespace dapple::bench {
namespace {

/// Looked up at run time, because another implementation has no such call.
std::string cause() {
  auto* last_failure =
      reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "dapple_last_failure"));
  return last_failure != nullptr ? last_failure() : "";
}

}  // namespace

void fail_call(DAT_RETURN code, const char* call) {
  const std::string why = cause();
  const char* type = "unknown error";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  fail(std::string(call) + ": " + type + " " + subtype, why);
}

void fail_event(const DAT_EVENT& event) {
  if (event.event_number != DAT_DTO_COMPLETION_EVENT) {
    fail("unexpected event " + std::to_string(event.event_number), cause());
  }
  fail("an operation ended with status " +
           std::to_string(event.event_data.dto_completion_event_data.status),
       cause());
}

Adapter::Adapter(const char* name, Waiting waiting) : waiting_(waiting) {
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  check(dat_ia_open(const_cast<char*>(name), 8, &async, &ia), "dat_ia_open");
  DAT_IA_ATTR attributes{};
  check(dat_ia_query(ia, &async, DAT_IA_FIELD_ALL, &attributes, 0, nullptr), "dat_ia_query");
  address_ = attributes.ia_address_ptr;
  check(dat_pz_create(ia, &pz), "dat_pz_create");
  completions = create_evd(8 * window, DAT_EVD_DTO_FLAG);
  requests_ = create_evd(Team::max_ranks, DAT_EVD_CR_FLAG);
  connections_ = create_evd(16384, DAT_EVD_CONNECTION_FLAG);
  DAT_PSP_HANDLE listener = nullptr;
  check(dat_psp_create_any(ia, &qualifier, requests_, DAT_PSP_CONSUMER_FLAG, &listener),
        "dat_psp_create_any");
}

Adapter::~Adapter() { check(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), "dat_ia_close"); }

DAT_EVD_HANDLE Adapter::create_evd(DAT_COUNT length, DAT_EVD_FLAGS flags) const {
  DAT_EVD_HANDLE evd = nullptr;
#ifdef BENCH_KDAPL
  const DAT_UPCALL_OBJECT none{};
  check(dat_evd_kcreate(ia, length, DAT_UPCALL_DISABLE, &none, flags, &evd), "dat_evd_kcreate");
#else
  check(dat_evd_create(ia, length, DAT_HANDLE_NULL, flags, &evd), "dat_evd_create");
#endif
  return evd;
}

DAT_EP_HANDLE Adapter::create_endpoint() {
  DAT_EP_HANDLE endpoint = nullptr;
  check(dat_ep_create(ia, pz, completions, completions, connections_, nullptr, &endpoint),
        "dat_ep_create");
  return endpoint;
}

DAT_EP_HANDLE Adapter::create_stream_endpoint(std::size_t size) {
  DAT_EP_ATTR attributes{};
  attributes.service_type = DAT_SERVICE_TYPE_RC;
  attributes.max_message_size = attributes.max_rdma_size = static_cast<DAT_SEG_LENGTH>(size);
  attributes.max_recv_dtos = attributes.max_request_dtos = 2 * window;
  attributes.max_recv_iov = attributes.max_request_iov = 1;
  attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 1;
  attributes.max_rdma_read_in = attributes.max_rdma_read_out = 16;
  DAT_EP_HANDLE endpoint = nullptr;
  check(dat_ep_create(ia, pz, completions, completions, connections_, &attributes, &endpoint),
        "dat_ep_create");
  return endpoint;
}

void Adapter::connect(DAT_EP_HANDLE endpoint, DAT_CONN_QUAL peer) {
  check(dat_ep_connect(endpoint, address_, peer, 60'000'000, 0, nullptr, DAT_QOS_BEST_EFFORT,
                       DAT_CONNECT_DEFAULT_FLAG),
        "dat_ep_connect");
  await(DAT_CONNECTION_EVENT_ESTABLISHED);
}

void Adapter::accept(DAT_EP_HANDLE endpoint) {
  const DAT_EVENT event = next_event(requests_, waiting_);
  if (event.event_number != DAT_CONNECTION_REQUEST_EVENT) fail_event(event);
  check(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, endpoint, 0, nullptr),
        "dat_cr_accept");
  await(DAT_CONNECTION_EVENT_ESTABLISHED);
}

void Adapter::await(DAT_EVENT_NUMBER connection_event) {
  const DAT_EVENT event = next_event(connections_, waiting_);
  if (event.event_number != connection_event) fail_event(event);
}

Region::Region(const Adapter& adapter, Bytes memory) : bytes(memory) {
  const DAT_REGION_DESCRIPTION description{.for_va = memory.data()};
  DAT_VLEN length = 0;
  DAT_VADDR address = 0;
#ifdef BENCH_KDAPL
  check(dat_lmr_kcreate(adapter.ia, DAT_MEM_TYPE_VIRTUAL, description, memory.size(), adapter.pz,
                        DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, DAT_MEM_OPTIMIZE_DONT_CARE, &lmr,
                        &local_key, &remote_key, &length, &address),
        "dat_lmr_kcreate");
#else
  check(dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, description, memory.size(), adapter.pz,
                       DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &local_key, &remote_key,
                       &length, &address),
        "dat_lmr_create");
#endif
}

DAT_RMR_TRIPLET Region::swap(Team& team) const {
  const int peer = 1 - team.rank();
  const DAT_LMR_TRIPLET mine = segment();
  return {.virtual_address = team.from(peer, mine.virtual_address),
          .segment_length = mine.segment_length,
          .rmr_context = static_cast<DAT_RMR_CONTEXT>(team.from(peer, remote_key))};
}

Pair::Pair(Team& pair_team, const Options& options, Waiting waiting)
    : team(pair_team),
      adapter(options.adapter, waiting),
      endpoint(adapter.create_stream_endpoint(options.size)),
      peer_(team.from(1, adapter.qualifier)) {
  join(endpoint);
}

void Pair::join(DAT_EP_HANDLE another) {
  if (team.leads()) {
    adapter.connect(another, peer_);
  } else {
    adapter.accept(another);
  }
}

Region Pair::allocate(std::size_t size) { return {adapter, buffers_.emplace_back(size).bytes()}; }

}  // namespace dapple::bench
