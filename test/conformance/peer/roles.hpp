// The client and the server of a run between two hosts. Each throws support::Failure.
#pragma once

#include <string>

#include "test/support/adapter.hpp"

namespace conformance {

/// Makes each scenario a test, against the server at that host.
void add_peer_tests(const std::string& host, DAT_CONN_QUAL qualifier);
/// Throws unless that server answers.
void greet_server(support::Adapter& adapter);

/// Plays the server's part for any client, until the process is ended.
[[noreturn]] void serve(DAT_CONN_QUAL qualifier);

}  // namespace conformance
