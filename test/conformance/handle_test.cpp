// Every handle argument of every call, given a null, freed, wrong-type or garbage value.
#include <dat2/dat_ib_extensions.h>

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "test/conformance/fixture.hpp"

namespace conformance {
namespace {

DAT_RETURN release(DAT_HANDLE_TYPE type, DAT_HANDLE handle) {
  switch (type) {
    case DAT_HANDLE_TYPE_EP: return dat_ep_free(handle);
    case DAT_HANDLE_TYPE_EVD: return dat_evd_free(handle);
    case DAT_HANDLE_TYPE_LMR: return dat_lmr_free(handle);
    case DAT_HANDLE_TYPE_PSP: return dat_psp_free(handle);
    case DAT_HANDLE_TYPE_PZ: return dat_pz_free(handle);
    case DAT_HANDLE_TYPE_CNO: return dat_cno_free(handle);
    case DAT_HANDLE_TYPE_RMR: return dat_rmr_free(handle);
    case DAT_HANDLE_TYPE_SRQ: return dat_srq_free(handle);
    case DAT_HANDLE_TYPE_RSP: return dat_rsp_free(handle);
    case DAT_HANDLE_TYPE_CSP: return dat_csp_free(handle);
    default: return dat_cr_reject(handle, 0, nullptr);
  }
}

/// One handle argument of one call. The call's other arguments are good.
struct Argument {
  const char* name;
  std::optional<DAT_RETURN_SUBTYPE> refusal;  // none if any subtype will do
  std::function<DAT_RETURN(DAT_HANDLE)> call;
  bool may_be_null = false;
};
using Arguments = std::vector<Argument>;

class Handles : public TwoSides {
 protected:
  Handles() {
    prepare();
    for (const DAT_HANDLE_TYPE type :
         {DAT_HANDLE_TYPE_EP, DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_LMR, DAT_HANDLE_TYPE_PSP,
          DAT_HANDLE_TYPE_PZ, DAT_HANDLE_TYPE_CNO}) {
      live[type] = make(type);
    }
    live[DAT_HANDLE_TYPE_IA] = ia;
  }

  /// A new object of the server's IA.
  DAT_HANDLE make(DAT_HANDLE_TYPE type) {
    DAT_HANDLE made = DAT_HANDLE_NULL;
    switch (type) {
      case DAT_HANDLE_TYPE_EP: return server_side.endpoint().handle;
      case DAT_HANDLE_TYPE_EVD: return server_side.evd(DAT_EVD_SOFTWARE_FLAG);
      case DAT_HANDLE_TYPE_LMR: return server_side.buffer(8).lmr;
      case DAT_HANDLE_TYPE_PSP: return server_side.listen().psp;
      case DAT_HANDLE_TYPE_PZ: return server_side.new_pz();
      case DAT_HANDLE_TYPE_CNO: must(dat_cno_create(ia, {}, &made)); break;
      case DAT_HANDLE_TYPE_RMR: must(dat_rmr_create(pz, &made)); break;
      case DAT_HANDLE_TYPE_SRQ: must(dat_srq_create(ia, pz, &srq_attributes, &made)); break;
      case DAT_HANDLE_TYPE_RSP:
        must(dat_rsp_create(ia, unused_address(server_side).qualifier,
                            server_side.endpoint().handle, requests, &made));
        break;
      case DAT_HANDLE_TYPE_CSP:
        must(dat_csp_create(ia, &comm, with_port(unused_address(server_side)).pointer(), requests,
                            &made));
        break;
      default: {
        const Listener listener = server_side.listen();
        start_connect(client_side.endpoint(), listener.address);
        return next_request(listener.evd);
      }
    }
    return made;
  }

  DAT_HANDLE freed(DAT_HANDLE_TYPE type) {
    DAT_HANDLE handle = make(type);
    must(release(type, handle));
    return handle;
  }

  void check(DAT_HANDLE_TYPE type, DAT_HANDLE dead, const Arguments& arguments) {
    std::vector<DAT_HANDLE> bad{dead};
    for (const auto& [other_type, handle] : live) {
      if (other_type != type) bad.push_back(handle);
    }
    // A registry cannot tell garbage from the handle of a provider that it does not know.
    if (has(feature::diagnostics)) {
      bad.insert(bad.end(),
                 {zeros.data(), static_cast<char*>(live[DAT_HANDLE_TYPE_PZ]) + 8,
                  reinterpret_cast<DAT_HANDLE>(0xdeadbeef0), reinterpret_cast<DAT_HANDLE>(-1)});
    }
    for (const Argument& argument : arguments) {
      SCOPED_TRACE(argument.name);
      const auto expect_refusal = [&argument](DAT_HANDLE handle) {
        const DAT_RETURN code = argument.call(handle);
        argument.refusal ? expect_code(code, bad_handle(*argument.refusal))
                         : expect_type(code, DAT_INVALID_HANDLE);
      };
      if (!argument.may_be_null) expect_refusal(DAT_HANDLE_NULL);
      for (DAT_HANDLE handle : bad) expect_refusal(handle);
    }
    EXPECT_EQ(out, DAT_HANDLE_NULL);
    expect_state(server, DAT_EP_STATE_UNCONNECTED);
  }

  DAT_RETURN create_ep(DAT_HANDLE in_ia, DAT_HANDLE in_pz, const Endpoint& evds) {
    return dat_ep_create(in_ia, in_pz, evds.recv_evd, evds.request_evd, evds.connect_evd, nullptr,
                         &out);
  }

  DAT_RETURN create_ep_with_srq(DAT_HANDLE in_ia, DAT_HANDLE in_pz, DAT_HANDLE srq) {
    const DAT_EP_ATTR attributes = modest_attributes();
    return dat_ep_create_with_srq(in_ia, in_pz, server.recv_evd, server.request_evd,
                                  server.connect_evd, srq, &attributes, &out);
  }

  DAT_RETURN create_lmr(DAT_HANDLE in_ia, DAT_HANDLE in_pz, DAT_MEM_TYPE type, void* region) {
    return dat_lmr_create(in_ia, type, {.for_va = region}, zeros.size(), in_pz,
                          DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &out, &key, &key, nullptr,
                          nullptr);
  }

  DAT_RETURN bind(DAT_HANDLE rmr, DAT_HANDLE lmr, DAT_HANDLE ep) {
    return dat_rmr_bind(rmr, lmr, &local, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA, ep, {},
                        no_flags, &key);
  }

  /// Room for what a call would write, had it not been refused.
  template <typename T>
  T* room() {
    return reinterpret_cast<T*>(server_side.memory(sizeof(T)).data());
  }

  DAT_IA_HANDLE ia = server_side.ia();
  DAT_PZ_HANDLE pz = server_side.pz();
  DAT_EVD_HANDLE requests = server_side.evd(DAT_EVD_CR_FLAG);
  Address address = with_port(unused_address(server_side));
  DAT_COMM comm = stream_protocol(server_side);
  Buffer buffer = server_side.buffer(8);
  DAT_LMR_TRIPLET local = buffer.local();
  DAT_RMR_TRIPLET remote = buffer.remote();
  DAT_SRQ_ATTR srq_attributes{.max_recv_dtos = 4, .max_recv_iov = 1};
  std::map<DAT_HANDLE_TYPE, DAT_HANDLE> live;
  alignas(64) std::array<char, 256> zeros{};
  DAT_HANDLE out = DAT_HANDLE_NULL;
  DAT_RMR_CONTEXT key = 0;
};

using H = DAT_HANDLE;

TEST_F(Handles, OfIas) {
  constexpr auto bad = DAT_INVALID_HANDLE_IA;
  DAT_IA_HANDLE closed = Adapter(adapter_name()).ia();
  const Arguments arguments{
      {"ia_query", bad, [&](H h) { return dat_ia_query(h, &out, 0, nullptr, 0, nullptr); }},
      {"ia_close", bad, [&](H h) { return dat_ia_close(h, abrupt); }},
      {"pz_create", bad, [&](H h) { return dat_pz_create(h, &out); }},
      {"evd_create", bad,
       [&](H h) { return dat_evd_create(h, 8, nullptr, DAT_EVD_DTO_FLAG, &out); }},
      {"cno_create", bad, [&](H h) { return dat_cno_create(h, {}, &out); }},
      {"cno_fd_create", bad, [&](H h) { return dat_cno_fd_create(h, room<DAT_FD>(), &out); }},
      {"ep_create", bad, [&](H h) { return create_ep(h, pz, server); }},
      {"ep_create_with_srq", bad, [&](H h) { return create_ep_with_srq(h, pz, nullptr); }},
      {"lmr_create", bad, [&](H h) { return create_lmr(h, pz, DAT_MEM_TYPE_VIRTUAL, &zeros); }},
      {"lmr_sync_rdma_read", bad, [&](H h) { return dat_lmr_sync_rdma_read(h, &local, 1); }},
      {"lmr_sync_rdma_write", bad, [&](H h) { return dat_lmr_sync_rdma_write(h, &local, 1); }},
      {"srq_create", bad, [&](H h) { return dat_srq_create(h, pz, &srq_attributes, &out); }},
      {"psp_create", bad,
       [&](H h) { return dat_psp_create(h, address.qualifier, requests, {}, &out); }},
      {"psp_create_any", bad,
       [&](H h) { return dat_psp_create_any(h, room<DAT_CONN_QUAL>(), requests, {}, &out); }},
      {"rsp_create", bad,
       [&](H h) { return dat_rsp_create(h, address.qualifier, server.handle, requests, &out); }},
      {"csp_create", bad,
       [&](H h) { return dat_csp_create(h, &comm, address.pointer(), requests, &out); }},
  };
  check(DAT_HANDLE_TYPE_IA, closed, arguments);
}

TEST_F(Handles, OfProtectionZones) {
  constexpr auto bad = DAT_INVALID_HANDLE_PZ;
  const Arguments arguments{
      {"pz_query", bad,
       [&](H h) { return dat_pz_query(h, DAT_PZ_FIELD_ALL, room<DAT_PZ_PARAM>()); }},
      {"pz_free", bad, [&](H h) { return dat_pz_free(h); }},
      {"ep_create", bad, [&](H h) { return create_ep(ia, h, server); }, true},
      {"lmr_create", bad, [&](H h) { return create_lmr(ia, h, DAT_MEM_TYPE_VIRTUAL, &zeros); }},
      {"rmr_create", bad, [&](H h) { return dat_rmr_create(h, &out); }},
      {"rmr_create_for_ep", bad, [&](H h) { return dat_rmr_create_for_ep(h, &out); }},
      {"srq_create", bad, [&](H h) { return dat_srq_create(ia, h, &srq_attributes, &out); }},
  };
  check(DAT_HANDLE_TYPE_PZ, freed(DAT_HANDLE_TYPE_PZ), arguments);
}

TEST_F(Handles, OfEvds) {
  constexpr auto bad = DAT_INVALID_HANDLE1;
  constexpr auto bad_cr = DAT_INVALID_HANDLE_EVD_CR;
  const Arguments arguments{
      {"evd_query", bad,
       [&](H h) { return dat_evd_query(h, DAT_EVD_FIELD_ALL, room<DAT_EVD_PARAM>()); }},
      {"evd_wait", bad,
       [&](H h) { return dat_evd_wait(h, 0, 1, room<DAT_EVENT>(), room<DAT_COUNT>()); }},
      {"evd_dequeue", bad, [&](H h) { return dat_evd_dequeue(h, room<DAT_EVENT>()); }},
      {"evd_post_se", bad, [&](H h) { return post_software_event(h); }},
      {"evd_resize", bad, [&](H h) { return dat_evd_resize(h, 8); }},
      {"evd_enable", bad, [&](H h) { return dat_evd_enable(h); }},
      {"evd_disable", bad, [&](H h) { return dat_evd_disable(h); }},
      {"evd_set_unwaitable", bad, [&](H h) { return dat_evd_set_unwaitable(h); }},
      {"evd_clear_unwaitable", bad, [&](H h) { return dat_evd_clear_unwaitable(h); }},
      {"evd_modify_cno", bad, [&](H h) { return dat_evd_modify_cno(h, nullptr); }},
      {"evd_free", bad, [&](H h) { return dat_evd_free(h); }},
      {"ep_create, receives", DAT_INVALID_HANDLE_EVD_RECV,
       [&](H h) { return create_ep(ia, pz, {.recv_evd = h}); }, true},
      {"ep_create, requests", DAT_INVALID_HANDLE_EVD_REQUEST,
       [&](H h) { return create_ep(ia, pz, {.request_evd = h}); }, true},
      {"ep_create, connection", DAT_INVALID_HANDLE_EVD_CONN,
       [&](H h) { return create_ep(ia, pz, {.connect_evd = h}); }, true},
      {"psp_create", bad_cr,
       [&](H h) { return dat_psp_create(ia, address.qualifier, h, {}, &out); }},
      {"psp_create_any", bad_cr,
       [&](H h) { return dat_psp_create_any(ia, room<DAT_CONN_QUAL>(), h, {}, &out); }},
      {"rsp_create", bad_cr,
       [&](H h) { return dat_rsp_create(ia, address.qualifier, server.handle, h, &out); }},
      {"csp_create", bad_cr,
       [&](H h) { return dat_csp_create(ia, &comm, address.pointer(), h, &out); }},
  };
  check(DAT_HANDLE_TYPE_EVD, freed(DAT_HANDLE_TYPE_EVD), arguments);
}

TEST_F(Handles, OfCnos) {
  constexpr auto bad = DAT_INVALID_HANDLE_CNO;
  const Arguments arguments{
      {"cno_query", bad,
       [&](H h) { return dat_cno_query(h, DAT_CNO_FIELD_ALL, room<DAT_CNO_PARAM>()); }},
      {"cno_wait", bad, [&](H h) { return dat_cno_wait(h, 0, &out); }},
      {"cno_trigger", bad, [&](H h) { return dat_cno_trigger(h, &out); }},
      {"cno_modify_agent", bad, [&](H h) { return dat_cno_modify_agent(h, {}); }},
      {"cno_free", bad, [&](H h) { return dat_cno_free(h); }},
      {"evd_create", bad, [&](H h) { return dat_evd_create(ia, 8, h, DAT_EVD_DTO_FLAG, &out); },
       true},
      {"evd_modify_cno", bad, [&](H h) { return dat_evd_modify_cno(requests, h); }, true},
  };
  check(DAT_HANDLE_TYPE_CNO, freed(DAT_HANDLE_TYPE_CNO), arguments);
}

TEST_F(Handles, OfEndpoints) {
  constexpr auto bad = DAT_INVALID_HANDLE_EP;
  constexpr DAT_TIMEOUT timeout = 1000;
  DAT_CR_HANDLE cr = make(DAT_HANDLE_TYPE_CR);
  const Arguments arguments{
      {"ep_query", bad,
       [&](H h) { return dat_ep_query(h, DAT_EP_FIELD_ALL, room<DAT_EP_PARAM>()); }},
      {"ep_modify", bad, [&](H h) { return dat_ep_modify(h, 0, room<DAT_EP_PARAM>()); }},
      {"ep_get_status", bad, [&](H h) { return dat_ep_get_status(h, nullptr, nullptr, nullptr); }},
      {"ep_recv_query", bad, [&](H h) { return dat_ep_recv_query(h, nullptr, nullptr); }},
      {"ep_set_watermark", bad, [&](H h) { return dat_ep_set_watermark(h, 1, 1); }},
      {"ep_connect", bad,
       [&](H h) {
         return dat_ep_connect(h, address.pointer(), address.qualifier, timeout, 0, nullptr, {},
                               {});
       }},
      {"ep_dup_connect", bad,
       [&](H h) { return dat_ep_dup_connect(h, server.handle, timeout, 0, nullptr, {}); }},
      {"ep_dup_connect, original", bad,
       [&](H h) { return dat_ep_dup_connect(server.handle, h, timeout, 0, nullptr, {}); }},
      {"ep_common_connect", bad,
       [&](H h) { return dat_ep_common_connect(h, address.pointer(), timeout, 0, nullptr); }},
      {"ep_disconnect", bad, [&](H h) { return dat_ep_disconnect(h, abrupt); }},
      {"ep_reset", bad, [&](H h) { return dat_ep_reset(h); }},
      {"ep_free", bad, [&](H h) { return dat_ep_free(h); }},
      {"ep_post_recv", bad, [&](H h) { return dat_ep_post_recv(h, 1, &local, {}, no_flags); }},
      {"ep_post_send", bad, [&](H h) { return dat_ep_post_send(h, 1, &local, {}, no_flags); }},
      {"ep_post_send_with_invalidate", bad,
       [&](H h) {
         return dat_ep_post_send_with_invalidate(h, 1, &local, {}, no_flags, DAT_FALSE, 0);
       }},
      {"ep_post_rdma_write", bad,
       [&](H h) { return dat_ep_post_rdma_write(h, 1, &local, {}, &remote, no_flags); }},
      {"ep_post_rdma_read", bad,
       [&](H h) { return dat_ep_post_rdma_read(h, 1, &local, {}, &remote, no_flags); }},
      {"ep_post_rdma_read_to_rmr", bad,
       [&](H h) { return dat_ep_post_rdma_read_to_rmr(h, &remote, {}, &remote, no_flags); }},
      {"cr_accept", bad, [&](H h) { return dat_cr_accept(cr, h, 0, nullptr); }},
      {"rsp_create", bad,
       [&](H h) { return dat_rsp_create(ia, address.qualifier, h, requests, &out); }, true},
  };
  check(DAT_HANDLE_TYPE_EP, freed(DAT_HANDLE_TYPE_EP), arguments);
}

TEST_F(Handles, OfEndpointsInExtensions) {
  require(feature::ib_extension);
  // One call carries every extension, so a registry does not know which type it wanted.
  constexpr auto bad = std::nullopt;
  const Arguments arguments{
      {"fetch_and_add", bad,
       [&](H h) { return dat_ib_post_fetch_and_add(h, 1, &local, cookie(0), &remote, 0); }},
      {"cmp_and_swap", bad,
       [&](H h) { return dat_ib_post_cmp_and_swap(h, 0, 1, &local, cookie(0), &remote, 0); }},
      {"rdma_write_immed", bad,
       [&](H h) { return dat_ib_post_rdma_write_immed(h, 1, &local, cookie(0), &remote, 1, 0); }},
  };
  check(DAT_HANDLE_TYPE_EP, freed(DAT_HANDLE_TYPE_EP), arguments);
}

TEST_F(Handles, OfLmrs) {
  constexpr auto bad = DAT_INVALID_HANDLE_LMR;
  const Arguments arguments{
      {"lmr_query", bad,
       [&](H h) { return dat_lmr_query(h, DAT_LMR_FIELD_ALL, room<DAT_LMR_PARAM>()); }},
      {"lmr_free", bad, [&](H h) { return dat_lmr_free(h); }},
  };
  check(DAT_HANDLE_TYPE_LMR, freed(DAT_HANDLE_TYPE_LMR), arguments);
}

TEST_F(Handles, OfLmrsAsRegions) {
  require(feature::lmr_of_lmr);
  const Arguments arguments{
      {"lmr_create", DAT_INVALID_HANDLE_LMR,
       [&](H h) { return create_lmr(ia, pz, DAT_MEM_TYPE_LMR, h); }},
  };
  check(DAT_HANDLE_TYPE_LMR, freed(DAT_HANDLE_TYPE_LMR), arguments);
}

TEST_F(Handles, OfRmrs) {
  require(feature::rmrs);
  constexpr auto bad = DAT_INVALID_HANDLE_RMR;
  DAT_RMR_HANDLE rmr = make(DAT_HANDLE_TYPE_RMR);
  DAT_RMR_HANDLE dead = freed(DAT_HANDLE_TYPE_RMR);
  const Arguments arguments{
      {"rmr_query", bad,
       [&](H h) { return dat_rmr_query(h, DAT_RMR_FIELD_ALL, room<DAT_RMR_PARAM>()); }},
      {"rmr_bind", bad, [&](H h) { return bind(h, buffer.lmr, server.handle); }},
      {"rmr_free", bad, [&](H h) { return dat_rmr_free(h); }},
  };
  check(DAT_HANDLE_TYPE_RMR, dead, arguments);
  check(DAT_HANDLE_TYPE_EP, dead, {{"rmr_bind, endpoint", DAT_INVALID_HANDLE_EP, [&](H h) {
                                      return bind(rmr, buffer.lmr, h);
                                    }}});
  const Endpoint connected = server_side.endpoint();
  support::connect(client, server_side, connected);
  check(DAT_HANDLE_TYPE_LMR, dead,
        {{"rmr_bind, LMR", DAT_INVALID_HANDLE_LMR,
          [&](H h) { return bind(rmr, h, connected.handle); }, true}});
}

TEST_F(Handles, OfSharedReceiveQueues) {
  require(feature::srqs);
  constexpr auto bad = DAT_INVALID_HANDLE_SRQ;
  const Arguments arguments{
      {"srq_query", bad,
       [&](H h) { return dat_srq_query(h, DAT_SRQ_FIELD_ALL, room<DAT_SRQ_PARAM>()); }},
      {"srq_post_recv", bad, [&](H h) { return dat_srq_post_recv(h, 1, &local, {}); }},
      {"srq_resize", bad, [&](H h) { return dat_srq_resize(h, 8); }},
      {"srq_set_lw", bad, [&](H h) { return dat_srq_set_lw(h, 0); }},
      {"srq_free", bad, [&](H h) { return dat_srq_free(h); }},
      {"ep_create_with_srq", bad, [&](H h) { return create_ep_with_srq(ia, pz, h); }},
  };
  check(DAT_HANDLE_TYPE_SRQ, freed(DAT_HANDLE_TYPE_SRQ), arguments);
}

TEST_F(Handles, OfPublicServicePoints) {
  constexpr auto bad = DAT_INVALID_HANDLE_PSP;
  const Arguments arguments{
      {"psp_query", bad,
       [&](H h) { return dat_psp_query(h, DAT_PSP_FIELD_ALL, room<DAT_PSP_PARAM>()); }},
      {"psp_free", bad, [&](H h) { return dat_psp_free(h); }},
  };
  check(DAT_HANDLE_TYPE_PSP, freed(DAT_HANDLE_TYPE_PSP), arguments);
}

TEST_F(Handles, OfReservedServicePoints) {
  constexpr auto bad = DAT_INVALID_HANDLE_RSP;
  const Arguments arguments{
      {"rsp_query", bad,
       [&](H h) { return dat_rsp_query(h, DAT_RSP_FIELD_ALL, room<DAT_RSP_PARAM>()); }},
      {"rsp_free", bad, [&](H h) { return dat_rsp_free(h); }},
  };
  check(DAT_HANDLE_TYPE_RSP, freed(DAT_HANDLE_TYPE_RSP), arguments);
}

TEST_F(Handles, OfCommonServicePoints) {
  constexpr auto bad = DAT_INVALID_HANDLE_CSP;
  const Arguments arguments{
      {"csp_query", bad,
       [&](H h) { return dat_csp_query(h, DAT_CSP_FIELD_ALL, room<DAT_CSP_PARAM>()); }},
      {"csp_free", bad, [&](H h) { return dat_csp_free(h); }},
  };
  check(DAT_HANDLE_TYPE_CSP, freed(DAT_HANDLE_TYPE_CSP), arguments);
}

TEST_F(Handles, OfConnectionRequests) {
  constexpr auto bad = DAT_INVALID_HANDLE_CR;
  const Arguments arguments{
      {"cr_query", bad,
       [&](H h) { return dat_cr_query(h, DAT_CR_FIELD_ALL, room<DAT_CR_PARAM>()); }},
      {"cr_accept", bad, [&](H h) { return dat_cr_accept(h, server.handle, 0, nullptr); }},
      {"cr_reject", bad, [&](H h) { return dat_cr_reject(h, 0, nullptr); }},
      {"cr_handoff", bad, [&](H h) { return dat_cr_handoff(h, address.qualifier); }},
  };
  check(DAT_HANDLE_TYPE_CR, freed(DAT_HANDLE_TYPE_CR), arguments);
}

TEST_F(Handles, OfAnotherIaAreRefused) {
  DAT_CNO_HANDLE foreign_cno = DAT_HANDLE_NULL;
  must(dat_cno_create(client_side.ia(), {}, &foreign_cno));
  expect_code(create_ep(ia, client_side.pz(), server), bad_handle(DAT_INVALID_HANDLE_PZ));
  expect_code(create_ep(ia, pz, {.recv_evd = client.recv_evd}),
              bad_handle(DAT_INVALID_HANDLE_EVD_RECV));
  expect_code(create_lmr(ia, client_side.pz(), DAT_MEM_TYPE_VIRTUAL, &zeros),
              bad_handle(DAT_INVALID_HANDLE_PZ));
  expect_code(dat_evd_modify_cno(requests, foreign_cno), bad_handle(DAT_INVALID_HANDLE_CNO));
  expect_code(dat_cr_accept(make(DAT_HANDLE_TYPE_CR), client.handle, 0, nullptr),
              bad_handle(DAT_INVALID_HANDLE_EP));
  expect_code(dat_psp_create(ia, address.qualifier, client_side.evd(DAT_EVD_CR_FLAG), {}, &out),
              bad_handle(DAT_INVALID_HANDLE_EVD_CR));
}

TEST_F(Handles, TellTheirTypeAndKeepAContext) {
  for (const auto type : {DAT_HANDLE_TYPE_CR, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP})
    live[type] = make(type);
  if (has(feature::rmrs)) live[DAT_HANDLE_TYPE_RMR] = make(DAT_HANDLE_TYPE_RMR);
  if (has(feature::srqs)) live[DAT_HANDLE_TYPE_SRQ] = make(DAT_HANDLE_TYPE_SRQ);
  DAT_CONTEXT context = cookie(1);
  for (const auto& [type, handle] : live) {
    DAT_HANDLE_TYPE reported{};
    must(dat_get_handle_type(handle, &reported));
    EXPECT_EQ(reported, type);
    must(dat_get_consumer_context(handle, &context));
    EXPECT_EQ(context.as_ptr, nullptr);
    must(dat_set_consumer_context(handle, cookie(~static_cast<std::uint64_t>(type))));
    expect_code(dat_get_handle_type(handle, nullptr), bad_argument(2));
    expect_code(dat_get_consumer_context(handle, nullptr), bad_argument(2));
  }
  for (const auto& [type, handle] : live) {
    must(dat_get_consumer_context(handle, &context));
    EXPECT_EQ(context.as_64, ~static_cast<std::uint64_t>(type));
  }
  for (H handle : {H{}, freed(DAT_HANDLE_TYPE_PZ)}) {
    expect_type(dat_get_handle_type(handle, room<DAT_HANDLE_TYPE>()), DAT_INVALID_HANDLE);
    expect_type(dat_get_consumer_context(handle, &context), DAT_INVALID_HANDLE);
    expect_type(dat_set_consumer_context(handle, context), DAT_INVALID_HANDLE);
  }
}

TEST_F(Handles, AreNotSoonReused) {
  DAT_PZ_HANDLE first = freed(DAT_HANDLE_TYPE_PZ);
  for (int i = 0; i < 100; ++i) {
    ASSERT_NE(freed(DAT_HANDLE_TYPE_PZ), first);
  }
}

TEST_F(Handles, DieWithTheirIa) {
  must(server_side.close());
  for (const auto& [type, handle] : live) {
    expect_type(dat_get_handle_type(handle, room<DAT_HANDLE_TYPE>()), DAT_INVALID_HANDLE);
  }
}

}  // namespace
}  // namespace conformance
