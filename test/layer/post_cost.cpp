// Makes each kind of post through the C call and through the layer, for post-cost to compare.
#include <cstdlib>
#include <dat2/dapple.hpp>

namespace {

struct Objects {
  dapple::Endpoint endpoint;
  dapple::Srq srq;
  DAT_LMR_TRIPLET local;
  DAT_RMR_TRIPLET remote;
};

/// The least that a C program does with a result.
void must(DAT_RETURN code) {
  if (code != DAT_SUCCESS) std::abort();
}

constexpr DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;

}  // namespace

// noipa keeps each function whole and apart, so that callgrind gives it a count of its own.
#define POST(name, call) \
  extern "C" [[gnu::noipa]] void name(Objects& o, DAT_UINT64 cookie) { call; }

POST(c_send, must(dat_ep_post_send(o.endpoint.get(), 1, &o.local, {.as_64 = cookie}, flags)))
POST(layer_send, o.endpoint.post_send(o.local, cookie))
POST(c_recv, must(dat_ep_post_recv(o.endpoint.get(), 1, &o.local, {.as_64 = cookie}, flags)))
POST(layer_recv, o.endpoint.post_recv(o.local, cookie))
POST(c_write, must(dat_ep_post_rdma_write(o.endpoint.get(), 1, &o.local, {.as_64 = cookie},
                                          &o.remote, flags)))
POST(layer_write, o.endpoint.post_rdma_write(o.local, o.remote, cookie))
POST(c_read, must(dat_ep_post_rdma_read(o.endpoint.get(), 1, &o.local, {.as_64 = cookie}, &o.remote,
                                        flags)))
POST(layer_read, o.endpoint.post_rdma_read(o.local, o.remote, cookie))
POST(c_srq, must(dat_srq_post_recv(o.srq.get(), 1, &o.local, {.as_64 = cookie})))
POST(layer_srq, o.srq.post_recv(o.local, cookie))

int main() {
  std::uint64_t word = 0;
  const dapple::Ia ia("tcp");
  const dapple::Pz pz(ia);
  const dapple::Lmr lmr(pz, word);
  const dapple::Evd evd(ia, 32, DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG);
  const dapple::Psp listener(ia, evd);
  Objects objects{{pz, evd, evd, evd}, {pz, 2}, lmr.segment(word), lmr.remote(word)};
  // A disconnected endpoint takes every post, and flushes it.
  objects.endpoint.connect(ia.address(), listener.qualifier(), dapple::forever);
  objects.endpoint.disconnect(DAT_CLOSE_ABRUPT_FLAG);
  for (const auto post : {c_send, layer_send, c_recv, layer_recv, c_write, layer_write, c_read,
                          layer_read, c_srq, layer_srq}) {
    post(objects, 1);
  }
}
