// A key-value store in memory, as a server to start from: one thread, its own epoll loop, and one
// shared receive queue for all clients.
//
//   c++ -std=c++20 server.cpp -o kv-server $(pkg-config --cflags --libs dat2)
//   ./kv-server ADAPTER QUALIFIER      qualifier 0 takes a free one; Ctrl-C ends it
#include <sys/epoll.h>
#include <sys/signalfd.h>

#include <csignal>
#include <iostream>
#include <system_error>
#include <unordered_map>
#include <vector>

#include "protocol.hpp"

namespace kvstore {
namespace {

constexpr std::size_t max_clients = 32;
/// A client may send its next request before we have seen our reply to the last one complete.
constexpr int tasks_per_client = 2;
constexpr int task_count = max_clients * tasks_per_client;

/// One request, from the receive that brings it to the reply. An idle task waits on the SRQ.
struct Task {
  enum class Awaiting { request, value, reply };

  Awaiting awaiting;
  Request request;
  Reply reply;
  Value value;
};

struct Client {
  dapple::Endpoint endpoint;
  int tasks = 0;
};

void report(std::string_view text) { std::cerr << "kv-server: " << text << '\n'; }

class Server {
 public:
  Server(const char* adapter, DAT_CONN_QUAL qualifier) : ia_(adapter) {
    for (const dapple::Evd* evd : {&completions_, &connections_}) evd->attach(cno_);
    ia_.async_evd().attach(cno_);
    for (Task& task : tasks_) await_request(task);
    listener_ = dapple::Psp(ia_, connections_, qualifier);
  }

  [[nodiscard]] DAT_CONN_QUAL qualifier() const { return listener_.qualifier(); }
  /// Readable when handle_events has work.
  [[nodiscard]] int descriptor() const { return cno_.descriptor(); }

  /// Gives the event loop a turn after a bounded amount of work. False if there is more to do.
  bool handle_events() {
    cno_.clear();  // First, so that an event which comes from now on triggers it again.
    while (const auto event = ia_.async_evd().dequeue())
      on_async(event->expect<dapple::AsyncEvent>());
    while (const auto event = connections_.dequeue()) {
      event->visit([this](const dapple::ConnectionRequest& request) { admit(request); },
                   [this](const dapple::ConnectionEvent& change) { on_connection(change); },
                   [](const auto&) {});
    }
    return take_completions(task_count);
  }

 private:
  /// True if the EVD ran empty.
  bool take_completions(int limit) {
    for (; limit > 0; --limit) {
      const auto event = completions_.dequeue();
      if (!event) return true;
      on_completion(event->as<dapple::Completion>().value());
    }
    return false;
  }

  static void on_async(const dapple::AsyncEvent& event) {
    // Each endpoint of an SRQ raises this as it ends, and its connection event says why.
    if (event.number == DAT_ASYNC_ERROR_EP_BROKEN) return;
    throw std::runtime_error("the adapter failed with async event " + std::to_string(event.number));
  }

  void admit(const dapple::ConnectionRequest& request) {
    try {
      if (clients_.size() == max_clients) throw std::runtime_error("there are too many");
      dapple::Endpoint endpoint(pz_, completions_, completions_, connections_, srq_);
      request.accept(endpoint);
      DAT_EP_HANDLE handle = endpoint.get();
      clients_[handle].endpoint = std::move(endpoint);
    } catch (const std::runtime_error& error) {
      report(std::string("refused a client: ") + error.what());
      request.reject();
    }
  }

  /// Everything that the endpoint held was flushed before this event, but those completions are on
  /// another EVD. They name the endpoint and give back its tasks, so it is freed after them.
  void on_connection(const dapple::ConnectionEvent& event) {
    if (event.established()) return;
    if (event.number != DAT_CONNECTION_EVENT_DISCONNECTED) report(dapple_last_failure());
    while (!take_completions(task_count)) {
    }
    clients_.erase(event.ep_handle);
  }

  void on_completion(const dapple::Completion& completion) {
    // A value's write has no task, and shows only if it fails. The reply behind it is flushed.
    Task* const task = completion.pointer<Task>();
    if (task == nullptr) return;
    Client& client = clients_.at(completion.ep_handle);
    if (task->awaiting == Task::Awaiting::request) ++client.tasks;
    if (completion.succeeded() && task->awaiting != Task::Awaiting::reply) {
      try {
        if (task->awaiting == Task::Awaiting::value) return finish_put(client, *task);
        return start(client, *task, completion.transfered_length);
      } catch (const std::runtime_error& error) {
        report(std::string("dropped a client: ") + error.what());
        client.endpoint.disconnect(DAT_CLOSE_ABRUPT_FLAG);
      }
    }
    --client.tasks;
    await_request(*task);
  }

  void start(const Client& client, Task& task, std::size_t length) {
    if (client.tasks > tasks_per_client) throw std::runtime_error("it sent too many requests");
    const Request& request = task.request;
    if (length != sizeof request || request.key_length > max_key ||
        request.value.segment_length > max_value) {
      return reply(client, task, {Status::bad_request, 0});
    }
    switch (request.action) {
      case Action::put:
        task.awaiting = Task::Awaiting::value;
        return client.endpoint.post_rdma_read(lmr_.segment(task.value), request.value, &task);
      case Action::get: return get(client, task);
    }
    reply(client, task, {Status::bad_request, 0});
  }

  void finish_put(const Client& client, Task& task) {
    values_[key_of(task)].assign(task.value.data(), task.request.value.segment_length);
    reply(client, task, {Status::ok, 0});
  }

  void get(const Client& client, Task& task) {
    const auto found = values_.find(key_of(task));
    if (found == values_.end()) return reply(client, task, {Status::not_found, 0});
    const std::size_t length = found->second.copy(task.value.data(), max_value);
    if (length > task.request.value.segment_length) {
      return reply(client, task, {Status::bad_request, 0});
    }
    // Requests take effect in order, so the value is in place when the reply is received.
    client.endpoint.post_rdma_write(lmr_.segment(std::span(task.value).first(length)),
                                    task.request.value, {}, DAT_COMPLETION_SUPPRESS_FLAG);
    reply(client, task, {Status::ok, static_cast<std::uint32_t>(length)});
  }

  void reply(const Client& client, Task& task, const Reply& answer) {
    task.awaiting = Task::Awaiting::reply;
    task.reply = answer;
    client.endpoint.post_send(lmr_.segment(task.reply), &task);
  }

  void await_request(Task& task) {
    task.awaiting = Task::Awaiting::request;
    srq_.post_recv(lmr_.segment(task.request), &task);
  }

  static std::string key_of(const Task& task) {
    return {task.request.key.data(), task.request.key_length};
  }

  /// An iWARP card writes the response to a read with a remote key.
  [[nodiscard]] DAT_MEM_PRIV_FLAGS read_sink_rights() const {
    const bool remote = ia_.provider_attributes().rdma_write_for_rdma_read_req == DAT_TRUE;
    return dapple::local_access |
           (remote ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG : DAT_MEM_PRIV_NONE_FLAG);
  }

  std::unordered_map<std::string, std::string> values_;
  std::vector<Task> tasks_ = std::vector<Task>(task_count);
  dapple::Ia ia_;
  dapple::Pz pz_{ia_};
  dapple::Lmr lmr_{pz_, tasks_, read_sink_rights()};
  dapple::Srq srq_{pz_, task_count};
  dapple::Cno cno_ = dapple::Cno::with_descriptor(ia_);
  dapple::Evd completions_{ia_, 2 * task_count, DAT_EVD_DTO_FLAG};
  dapple::Evd connections_{ia_, 3 * max_clients, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG};
  std::unordered_map<DAT_EP_HANDLE, Client> clients_;
  dapple::Psp listener_;
};

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

/// A descriptor that is readable once the user has asked the server to end.
int watch_for_stop() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  checked(sigprocmask(SIG_BLOCK, &signals, nullptr), "sigprocmask");
  return checked(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
}

void serve(Server& server, int stop) {
  const int epoll = checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  for (const int descriptor : {stop, server.descriptor()}) {
    epoll_event interest{.events = EPOLLIN, .data = {.fd = descriptor}};
    checked(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &interest), "epoll_ctl");
  }
  for (;;) {
    const bool idle = server.handle_events();
    std::array<epoll_event, 2> ready{};
    const int count = epoll_wait(epoll, ready.data(), ready.size(), idle ? -1 : 0);
    if (count < 0 && errno == EINTR) continue;
    for (const epoll_event& event : std::span(ready).first(checked(count, "epoll_wait"))) {
      if (event.data.fd == stop) return;
    }
  }
}

}  // namespace
}  // namespace kvstore

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: kv-server ADAPTER QUALIFIER");
  const int stop = kvstore::watch_for_stop();
  kvstore::Server server(argv[1], kvstore::parse_qualifier(argv[2]));
  std::cout << "listening on qualifier " << server.qualifier() << std::endl;
  kvstore::serve(server, stop);
} catch (const std::exception& error) {
  kvstore::report(error.what());
  return 1;
}
