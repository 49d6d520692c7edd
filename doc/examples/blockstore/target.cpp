// The block store's target: serves a file to several clients, from kDAPL upcalls.
//
//   c++ -std=c++20 -pthread target.cpp -o blockstore-target $(pkg-config --cflags --libs kdat)
//   ./blockstore-target ADAPTER QUALIFIER FILE      qualifier 0 takes a free one; Ctrl-C ends it
//
// Every event, the disk's included, comes through one single-instance upcall. So nothing here
// needs a lock.
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <vector>

#include "adapter.hpp"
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
  /// Tasks, and the closing marker. The endpoint is freed only when none is left to name it.
  int references = 0;
  bool gone = false;
};

class Target {
 public:
  Target(const char* adapter, const char* path)
      : disk_(path),
        adapter_(adapter, queue_length, {this, upcall}),
        key_(adapter_.register_local(tasks_.data(), tasks_.size() * sizeof(Task))) {
    DAT_SRQ_ATTR attributes{.max_recv_dtos = task_count, .max_recv_iov = 1, .low_watermark = 0};
    check(dat_srq_create(adapter_.ia(), adapter_.pz(), &attributes, &srq_), "dat_srq_create");
    for (Task& task : tasks_) await_command(task);
  }
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  /// Upcalls feed the disk, and the disk posts to the adapter: so they end in that order.
  ~Target() {
    stopping_ = true;
    adapter_.stop_upcalls();
    disk_.stop();
  }

  DAT_CONN_QUAL listen(DAT_CONN_QUAL qualifier) {
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    check(qualifier == 0 ? dat_psp_create_any(adapter_.ia(), &qualifier, adapter_.evd(),
                                              DAT_PSP_CONSUMER_FLAG, &psp)
                         : dat_psp_create(adapter_.ia(), qualifier, adapter_.evd(),
                                          DAT_PSP_CONSUMER_FLAG, &psp),
          "dat_psp_create");
    return qualifier;
  }

 private:
  static void upcall(DAT_PVOID target, const DAT_EVENT* event, DAT_BOOLEAN) {
    try {
      static_cast<Target*>(target)->on_event(event->event_number, event->event_data);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "blockstore-target: %s\n", error.what());
    }
  }

  void on_event(DAT_EVENT_NUMBER number, const DAT_EVENT_DATA& data) {
    switch (number) {
      case DAT_CONNECTION_REQUEST_EVENT: return admit(data.cr_arrival_event_data.cr_handle);
      case DAT_CONNECTION_EVENT_ESTABLISHED: return;
      case DAT_DTO_COMPLETION_EVENT: return on_completion(data.dto_completion_event_data);
      case DAT_SOFTWARE_EVENT:
        return on_disk_done(*static_cast<Task*>(data.software_event_data.pointer));
      default: return on_connection_end(data.connect_event_data.ep_handle);
    }
  }

  void admit(DAT_CR_HANDLE request) {
    DAT_EP_ATTR attributes{};
    attributes.service_type = DAT_SERVICE_TYPE_RC;
    attributes.max_message_size = sizeof(Command);
    attributes.max_rdma_size = max_transfer;
    attributes.max_recv_dtos = attributes.max_request_dtos = tasks_per_client + 1;
    attributes.max_recv_iov = attributes.max_request_iov = 1;
    attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 1;
    attributes.max_rdma_read_out = queue_depth;
    DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
    try {
      if (clients_.size() == max_clients) throw std::runtime_error("refused a client: too many");
      DAT_EVD_HANDLE evd = adapter_.evd();
      check(dat_ep_create_with_srq(adapter_.ia(), adapter_.pz(), evd, evd, evd, srq_, &attributes,
                                   &ep),
            "dat_ep_create_with_srq");
      check(dat_cr_accept(request, ep, 0, nullptr), "dat_cr_accept");
    } catch (const std::runtime_error&) {
      dat_cr_reject(request, 0, nullptr);
      if (ep != DAT_HANDLE_NULL) dat_ep_free(ep);
      throw;
    }
    clients_[ep] = {};
  }

  /// Completions for the endpoint may still be queued, and freeing it could lose them with their
  /// tasks. A send posted now is flushed at once, and marks the end of them.
  void on_connection_end(DAT_EP_HANDLE ep) {
    Client& client = clients_.at(ep);
    client.gone = true;
    ++client.references;
    check(dat_ep_post_send(ep, 0, nullptr, {.as_ptr = nullptr}, DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_send");
  }

  void release(DAT_EP_HANDLE ep) {
    Client& client = clients_.at(ep);
    if (--client.references > 0 || !client.gone) return;
    clients_.erase(ep);
    check(dat_ep_free(ep), "dat_ep_free");
  }

  void on_completion(const DAT_DTO_COMPLETION_EVENT_DATA& completion) {
    if (completion.user_cookie.as_ptr == nullptr) return release(completion.ep_handle);
    Task& task = *static_cast<Task*>(completion.user_cookie.as_ptr);
    if (task.awaiting == Task::Awaiting::command) {
      task.ep = completion.ep_handle;
      // No client may take the others' share of the SRQ.
      if (++clients_.at(task.ep).references > tasks_per_client) return drop_client(task);
    }
    if (completion.status != DAT_DTO_SUCCESS) return finish(task);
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
      DAT_EVENT event{};
      event.event_number = DAT_SOFTWARE_EVENT;
      event.event_data.software_event_data.pointer = &task;
      // Only a flood of connection requests can fill the queue, and the upcall is emptying it.
      while (DAT_GET_TYPE(dat_evd_post_se(adapter_.evd(), &event)) == DAT_QUEUE_FULL && !stopping_)
        std::this_thread::yield();
    });
  }

  void on_disk_done(Task& task) {
    if (task.command.action == Action::read && task.reply.status == Status::ok) {
      return move_data(task, Task::Awaiting::delivery);
    }
    reply(task, task.reply.status);
  }

  void move_data(Task& task, Task::Awaiting awaiting) {
    task.awaiting = awaiting;
    const Command& command = task.command;
    DAT_LMR_TRIPLET local = segment(task.data, key_, command.length);
    DAT_RMR_TRIPLET remote{.virtual_address = command.address,
                           .segment_length = command.length,
                           .rmr_context = command.key};
    const auto post =
        command.action == Action::write ? dat_ep_post_rdma_read : dat_ep_post_rdma_write;
    if (post(task.ep, 1, &local, {.as_ptr = &task}, &remote, DAT_COMPLETION_DEFAULT_FLAG) !=
        DAT_SUCCESS)
      drop_client(task);
  }

  void reply(Task& task, Status status) {
    task.awaiting = Task::Awaiting::reply;
    task.reply = {task.command.tag, status};
    DAT_LMR_TRIPLET message = segment(task.reply, key_);
    if (dat_ep_post_send(task.ep, 1, &message, {.as_ptr = &task}, DAT_COMPLETION_DEFAULT_FLAG) !=
        DAT_SUCCESS)
      drop_client(task);
  }

  void drop_client(Task& task) {
    dat_ep_disconnect(task.ep, DAT_CLOSE_ABRUPT_FLAG);
    finish(task);
  }

  void finish(Task& task) {
    release(task.ep);
    await_command(task);
  }

  void await_command(Task& task) {
    task.awaiting = Task::Awaiting::command;
    DAT_LMR_TRIPLET message = segment(task.command, key_);
    check(dat_srq_post_recv(srq_, 1, &message, {.as_ptr = &task}), "dat_srq_post_recv");
  }

  std::vector<Task> tasks_ = std::vector<Task>(task_count);
  std::map<DAT_EP_HANDLE, Client> clients_;
  std::atomic<bool> stopping_ = false;
  Disk disk_;
  Adapter adapter_;
  DAT_LMR_CONTEXT key_;
  DAT_SRQ_HANDLE srq_ = DAT_HANDLE_NULL;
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

  blockstore::Target target(argv[1], argv[3]);
  const DAT_CONN_QUAL qualifier = target.listen(blockstore::parse_number(argv[2]));
  std::printf("listening on qualifier %llu\n", static_cast<unsigned long long>(qualifier));
  std::fflush(stdout);
  int signal = 0;
  sigwait(&signals, &signal);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "blockstore-target: %s\n", error.what());
  return EXIT_FAILURE;
}
