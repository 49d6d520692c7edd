// The key-value store's client. It reads commands from standard input, one to a line, and carries
// on when the server is restarted.
//
//   c++ -std=c++20 client.cpp -o kv-client $(pkg-config --cflags --libs dat2)
//   printf 'put colour deep red\nget colour\n' | ./kv-client ADAPTER QUALIFIER SERVER
#include <iostream>
#include <sstream>
#include <thread>

#include "protocol.hpp"

namespace kvstore {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// For a connect or a reply, and again for a server that has gone to come back.
constexpr auto patience = 30s;

struct Messages {
  Request request;
  Reply reply;
};

/// Each attempt has its own EVDs, so no event of a connection that failed is left for the next.
struct Connection {
  Connection(const dapple::Ia& ia, const dapple::Pz& pz)
      : completions(ia, 8, DAT_EVD_DTO_FLAG),
        changes(ia, 8, DAT_EVD_CONNECTION_FLAG),
        endpoint(pz, completions, completions, changes) {}

  dapple::Evd completions;
  dapple::Evd changes;
  dapple::Endpoint endpoint;
};

class Client {
 public:
  Client(const char* adapter, DAT_CONN_QUAL qualifier, const char* host)
      : ia_(adapter), server_(ia_.resolve(host)), qualifier_(qualifier) {}

  void put(std::string_view key, std::string_view value) {
    if (value.size() > max_value) throw std::runtime_error("a value may have 65536 bytes");
    value.copy(value_.data(), max_value);
    call(Action::put, key, value.size());
  }

  /// The view lasts until the next call.
  std::optional<std::string_view> get(std::string_view key) {
    const Reply reply = call(Action::get, key, max_value);
    if (reply.status == Status::not_found) return std::nullopt;
    return std::string_view(value_.data(), max_value).substr(0, reply.value_length);
  }

 private:
  /// Both actions may safely be repeated, so a request that got no reply is simply sent again.
  Reply call(Action action, std::string_view key, std::size_t length) {
    if (key.size() > max_key) throw std::runtime_error("a key may have 64 bytes");
    Request& request = messages_.request;
    request = {action,
               static_cast<std::uint32_t>(key.size()),
               {},
               value_lmr_.remote(std::span(value_).first(length))};
    key.copy(request.key.data(), max_key);

    for (std::optional<Clock::time_point> deadline;; std::this_thread::sleep_for(100ms)) {
      try {
        return exchange();
      } catch (const dapple::Error& error) {
        connection_.reset();
        if (error.type() != DAT_ABORT && error.type() != DAT_TIMEOUT_EXPIRED) throw;
        if (!deadline) {
          std::cerr << "kv-client: trying again: " << error.what() << '\n';
          deadline = Clock::now() + patience;
        }
        if (Clock::now() > *deadline) throw;
      }
    }
  }

  Reply exchange() {
    if (!connection_) {
      connection_.emplace(ia_, pz_);
      connection_->endpoint.connect(server_, qualifier_, patience);
      connection_->changes.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    }
    connection_->endpoint.post_recv(messages_lmr_.segment(messages_.reply));
    connection_->endpoint.post_send(messages_lmr_.segment(messages_.request));
    for (int operation = 0; operation < 2; ++operation) {
      connection_->completions.expect<dapple::Completion>(patience);
    }
    if (messages_.reply.status == Status::bad_request) {
      throw std::runtime_error("the server did not understand the request");
    }
    return messages_.reply;
  }

  Messages messages_{};
  Value value_{};
  dapple::Ia ia_;
  dapple::Pz pz_{ia_};
  // The server is given a key for the value alone.
  dapple::Lmr messages_lmr_{pz_, messages_};
  dapple::Lmr value_lmr_{pz_, value_, DAT_MEM_PRIV_ALL_FLAG};
  dapple::Address server_;
  DAT_CONN_QUAL qualifier_;
  std::optional<Connection> connection_;
};

void run_command(Client& client, std::string line) {
  if (line.ends_with('\r')) line.pop_back();
  std::istringstream words(line);
  std::string action;
  std::string key;
  std::string value;
  words >> action >> key >> std::ws;
  std::getline(words, value);
  if (action == "put" && !key.empty()) {
    client.put(key, value);
    std::cout << "stored" << std::endl;
  } else if (action == "get" && !key.empty() && value.empty()) {
    const auto found = client.get(key);
    std::cout << key << (found ? " = " : " is not set") << found.value_or("") << std::endl;
  } else if (!action.empty()) {
    throw std::runtime_error("a command is \"put KEY VALUE\" or \"get KEY\"");
  }
}

}  // namespace
}  // namespace kvstore

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: kv-client ADAPTER QUALIFIER SERVER <COMMANDS");
  kvstore::Client client(argv[1], kvstore::parse_qualifier(argv[2]), argv[3]);
  for (std::string line; std::getline(std::cin, line);) kvstore::run_command(client, line);
} catch (const std::exception& error) {
  std::cerr << "kv-client: " << error.what() << '\n';
  return 1;
}
