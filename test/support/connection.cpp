#include "test/support/connection.hpp"

namespace support {

void start_connect(const Endpoint& endpoint, Address to, std::string_view private_data,
                   Duration timeout, Where where) {
  std::string data(private_data);
  must(dat_ep_connect(endpoint.handle, to.pointer(), to.qualifier, timeout_of(timeout),
                      static_cast<DAT_COUNT>(data.size()), data.empty() ? nullptr : data.data(),
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
       where);
}

DAT_CR_HANDLE next_request(DAT_EVD_HANDLE evd, Where where) {
  return next_event(evd, DAT_CONNECTION_REQUEST_EVENT, where)
      .event_data.cr_arrival_event_data.cr_handle;
}

void await_established(const Endpoint& endpoint, Where where) {
  next_event(endpoint.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

void connect(const Endpoint& endpoint, Address to, Where where) {
  start_connect(endpoint, to, {}, patience(), where);
  await_established(endpoint, where);
}

void accept(const Endpoint& endpoint, const Listener& listener, Where where) {
  must(dat_cr_accept(next_request(listener.evd, where), endpoint.handle, 0, nullptr), where);
  await_established(endpoint, where);
}

void connect(const Endpoint& active, Adapter& passive_side, const Endpoint& passive, Where where) {
  const Listener listener = passive_side.listen(1, DAT_PSP_CONSUMER_FLAG, where);
  start_connect(active, listener.address, {}, patience(), where);
  accept(passive, listener, where);
  await_established(active, where);
  must(dat_psp_free(listener.psp), where);
  must(dat_evd_free(listener.evd), where);
}

ConnectedPair::ConnectedPair(const std::string& adapter, const DAT_EP_ATTR& attributes, Where where)
    : client_side(adapter, where),
      server_side(adapter, where),
      client(client_side.endpoint(attributes, where)),
      server(server_side.endpoint(attributes, where)) {
  connect(client, server_side, server, where);
}

}  // namespace support
