// Making connections, step by step or whole.
#pragma once

#include <dat2/udat.h>

#include <string>
#include <string_view>

#include "test/support/adapter.hpp"
#include "test/support/events.hpp"
#include "test/support/far_host.hpp"

namespace support {

/// Calls dat_ep_connect and does not wait.
void start_connect(const Endpoint& endpoint, Address to, std::string_view private_data = {},
                   Duration timeout = patience(), Where where = {});

DAT_CR_HANDLE next_request(DAT_EVD_HANDLE evd, Where where = {});

void await_established(const Endpoint& endpoint, Where where = {});

/// The two halves of a connection between processes. Each returns once it is established.
void connect(const Endpoint& endpoint, Address to, Where where = {});
void accept(const Endpoint& endpoint, const Listener& listener, Where where = {});

/// Connects two endpoints of this process, through a listener that lasts only for the call.
void connect(const Endpoint& active, Adapter& passive_side, const Endpoint& passive,
             Where where = {});

/// Two IAs of one adapter, and a connection between them.
struct ConnectedPair {
  explicit ConnectedPair(const std::string& adapter,
                         const DAT_EP_ATTR& attributes = modest_attributes(), Where where = {});

  Adapter client_side;
  FarAdapter server_side;
  Endpoint client;
  Endpoint server;
};

}  // namespace support
