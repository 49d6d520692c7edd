// The block store's target: serves a file to several clients, from kDAPL upcalls.
//
//   c++ -std=c++20 -pthread target.cpp -o blockstore-target $(pkg-config --cflags --libs kdat)
//   ./blockstore-target ADAPTER QUALIFIER FILE      qualifier 0 takes a free one; Ctrl-C ends it
//
// Every event, the disk's included, comes through one single-instance upcall. So nothing here
// needs a lock.
#include <dat2/kdat.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <dat2/dapple.hpp>
#include <map>
#include <vector>

#include "disk.hpp"
#include "protocol.hpp"

namespace blockstore {
namespace {

constexpr size_t max_clients = 16;
/// A client may send its next command before we have seen our reply to the last one complete.
constexpr int tasks_per_client = 2 * queue_depth;
constexpr int task_count = max_clients * tasks_per_client;
constexpr int queue_length = 4 * task_count;

/// One command, from the receive that brings it to the reply. An idle task waits on the SRQ.
struct Task {
  enum class Awaiting { command, client_data, disk, delivery, reply };

  Awaiting awaiting;
  DAT_EP_HANDLE ep;
  Command command;
  Reply reply;
  std::array<std::byte, max_transfer> data;
};

struct Client {
  dapple::Endpoint endpoint;
  /// Its tasks. The endpoint is freed only when none is left to name it.
  int references = 0;
  bool gone = false;
};

auto ignore = [](const dapple::Event&) {};

class Target {
 public:
  Target(const char* adapter, DAT_CONN_QUAL qualifier, const char* path)
      : disk_(path), ia_(adapter) {
    for (Task& task : tasks_) await_command(task);
    listener_ = dapple::Psp(ia_, evd_, qualifier);
    // What matters here also comes as a connection event, so the async EVD is only kept empty.
    ia_.async_evd().start_upcalls(ignore);
    evd_.start_upcalls(*this);
  }
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  /// Upcalls feed the disk, and the disk posts to the EVD: so they end in that order.
  ~Target() {
    stopping_ = true;
    evd_.stop_upcalls();
    disk_.stop();
  }

  [[nodiscard]] DAT_CONN_QUAL qualifier() const { return listener_.qualifier(); }

  /// The upcall.
  void operator()(const dapple::Event& event) try {
    event.visit([this](const dapple::ConnectionRequest& request) { admit(request); },
                [this](const dapple::ConnectionEvent& change) { on_connection(change); },
                [this](const dapple::Completion& completion) { on_completion(completion); },
                [this](const dapple::SoftwareEvent& done) {
                  on_disk_done(*static_cast<Task*>(done.pointer));
                },
                [](const auto&) {});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "blockstore-target: %s\n", error.what());
  }

 private:
  void admit(const dapple::ConnectionRequest& request) try {
    if (clients_.size() == max_clients) throw std::runtime_error("refused a client: too many");
    dapple::Endpoint endpoint(pz_, evd_, evd_, evd_, srq_);
    request.accept(endpoint);
    DAT_EP_HANDLE ep = endpoint.get();
    clients_[ep].endpoint = std::move(endpoint);
  } catch (const std::runtime_error&) {
    request.reject();
    throw;
  }

  /// With one EVD, the endpoint's completions have all come before its last connection event.
  /// Only tasks that are at the disk, or were posted since, can still name it.
  void on_connection(const dapple::ConnectionEvent& event) {
    if (event.established()) return;
    Client& client = clients_.at(event.ep_handle);
    client.gone = true;
    if (client.references == 0) clients_.erase(event.ep_handle);
  }

  void on_completion(const dapple::Completion& completion) {
    Task& task = *completion.pointer<Task>();
    if (task.awaiting == Task::Awaiting::command) {
      task.ep = completion.ep_handle;
      // No client may take the others' share of the SRQ.
      if (++clients_.at(task.ep).references > tasks_per_client) return drop_client(task);
    }
    if (!completion.succeeded()) return finish(task);
    switch (task.awaiting) {
      case Task::Awaiting::command: return start(task, completion.transfered_length);
      case Task::Awaiting::client_data: return use_disk(task);
      case Task::Awaiting::delivery: return reply(task, Status::ok);
      default: return finish(task);
    }
  }

  void start(Task& task, size_t command_length) {
    if (command_length != sizeof(Command)) return drop_client(task);
    const Command& command = task.command;
    if (command.action == Action::flush) return use_disk(task);
    if ((command.action != Action::read && command.action != Action::write) ||
        command.length > max_transfer) {
      return reply(task, Status::bad_command);
    }
    if (!disk_.holds(command.offset, command.length)) return reply(task, Status::out_of_range);
    if (command.action == Action::read) return use_disk(task);
    move_data(task, Task::Awaiting::client_data);
  }

  void use_disk(Task& task) {
    task.awaiting = Task::Awaiting::disk;
    disk_.submit(task.command, task.data.data(), [this, &task](Status status) {
      task.reply.status = status;
      // Only a flood of connection requests can fill the queue, and the upcall is emptying it.
      while (!evd_.post_software_event(&task) && !stopping_) std::this_thread::yield();
    });
  }

  void on_disk_done(Task& task) {
    if (task.command.action == Action::read && task.reply.status == Status::ok) {
      return move_data(task, Task::Awaiting::delivery);
    }
    reply(task, task.reply.status);
  }

  void move_data(Task& task, Task::Awaiting awaiting) try {
    task.awaiting = awaiting;
    const Command& command = task.command;
    const DAT_LMR_TRIPLET local = lmr_.segment(std::span(task.data).first(command.length));
    const DAT_RMR_TRIPLET remote{command.address, command.length, command.key};
    if (command.action == Action::write) {
      endpoint_of(task).post_rdma_read(local, remote, &task);
    } else {
      endpoint_of(task).post_rdma_write(local, remote, &task);
    }
  } catch (const dapple::Error&) {
    drop_client(task);
  }

  void reply(Task& task, Status status) try {
    task.awaiting = Task::Awaiting::reply;
    task.reply = {task.command.tag, status};
    endpoint_of(task).post_send(lmr_.segment(task.reply), &task);
  } catch (const dapple::Error&) {
    drop_client(task);
  }

  void drop_client(Task& task) {
    endpoint_of(task).disconnect(DAT_CLOSE_ABRUPT_FLAG);
    finish(task);
  }

  void finish(Task& task) {
    Client& client = clients_.at(task.ep);
    if (--client.references == 0 && client.gone) clients_.erase(task.ep);
    await_command(task);
  }

  void await_command(Task& task) {
    task.awaiting = Task::Awaiting::command;
    srq_.post_recv(lmr_.segment(task.command), &task);
  }

  [[nodiscard]] const dapple::Endpoint& endpoint_of(const Task& task) const {
    return clients_.at(task.ep).endpoint;
  }

  std::vector<Task> tasks_ = std::vector<Task>(task_count);
  std::atomic<bool> stopping_ = false;
  Disk disk_;
  dapple::Ia ia_;
  dapple::Pz pz_{ia_};
  dapple::Lmr lmr_{pz_, tasks_};
  dapple::Srq srq_{pz_, task_count};
  dapple::Evd evd_{
      ia_, queue_length,
      DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG};
  std::map<DAT_EP_HANDLE, Client> clients_;
  dapple::Psp listener_;
};

}  // namespace
}  // namespace blockstore

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: blockstore-target ADAPTER QUALIFIER FILE");
  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  blockstore::Target target(argv[1], blockstore::parse_number(argv[2]), argv[3]);
  std::printf("listening on qualifier %llu\n", static_cast<unsigned long long>(target.qualifier()));
  std::fflush(stdout);
  int signal = 0;
  sigwait(&signals, &signal);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "blockstore-target: %s\n", error.what());
  return EXIT_FAILURE;
}
