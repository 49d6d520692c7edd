// The block store's client: copies standard input into the store, or part of the store out.
//
//   c++ -std=c++20 -pthread client.cpp -o blockstore-client $(pkg-config --cflags --libs kdat)
//   ./blockstore-client ADAPTER QUALIFIER SERVER put OFFSET <FILE
//   ./blockstore-client ADAPTER QUALIFIER SERVER get OFFSET LENGTH >FILE
//
// A buffer is open to the target for one command only: it is fast-registered just before the
// command is sent, and its key is revoked before the result is believed.
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "adapter.hpp"
#include "protocol.hpp"

namespace blockstore {
namespace {

constexpr std::chrono::seconds timeout{120};
constexpr int queue_length = 8 * queue_depth;
/// Fast registration works in pages, and this is the largest in common use.
constexpr size_t alignment = 65536;

/// One command and its buffer. The main thread has it while it is idle, and the upcall otherwise.
struct Slot {
  alignas(alignment) std::array<std::byte, max_transfer> data;
  Command command;
  /// Any command's reply may land here.
  Reply inbox;
  DAT_LMR_HANDLE lmr;
  Status status;
  bool sending;
  bool unanswered;
  bool exposed;

  [[nodiscard]] bool idle() const { return !sending && !unanswered && !exposed; }
};

class Initiator {
 public:
  Initiator(const char* adapter, DAT_CONN_QUAL qualifier, const char* host)
      : adapter_(adapter, queue_length, {this, upcall}),
        key_(adapter_.register_local(slots_.data(), slots_.size() * sizeof(Slot))) {
    DAT_EVD_HANDLE evd = adapter_.evd();
    check(dat_ep_create(adapter_.ia(), adapter_.pz(), evd, evd, evd, nullptr, &ep_),
          "dat_ep_create");
    for (Slot& slot : slots_) {
      check(dat_lmr_allocate(adapter_.ia(), adapter_.pz(),
                             static_cast<DAT_COUNT>(pages_for(max_transfer)), DAT_LMR_SCOPE_PZ,
                             &slot.lmr),
            "dat_lmr_allocate");
      await_reply(slot);
    }
    connect(qualifier, host);
  }

  void put(uint64_t offset, std::FILE* input) {
    for (;;) {
      Slot& slot = next_slot();
      const size_t length = std::fread(slot.data.data(), 1, max_transfer, input);
      if (length == 0) break;
      issue(slot, Action::write, offset, length);
      offset += length;
    }
    if (std::ferror(input) != 0) throw std::runtime_error("cannot read standard input");
    // A flush covers the writes that have been answered.
    for (Slot& slot : slots_) settle(slot);
    Slot& slot = next_slot();
    issue(slot, Action::flush, 0, 0);
    settle(slot);
  }

  void get(uint64_t offset, uint64_t length, std::FILE* output) {
    for (uint64_t asked = 0, written = 0; written < length && std::ferror(output) == 0;) {
      Slot& slot = next_slot();
      const size_t arrived = std::exchange(slot.command.length, 0);
      written += std::fwrite(slot.data.data(), 1, arrived, output);
      const size_t more = std::min<uint64_t>(length - asked, max_transfer);
      if (more != 0) issue(slot, Action::read, offset + asked, more);
      asked += more;
    }
    if (std::fflush(output) != 0 || std::ferror(output) != 0)
      throw std::runtime_error("cannot write standard output");
  }

 private:
  static size_t pages_for(size_t length) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    return (length + page - 1) / page;
  }

  // The main thread's part.

  void connect(DAT_CONN_QUAL qualifier, const char* host) {
    addrinfo hints{};
    hints.ai_family = AF_INET;
    addrinfo* server = nullptr;
    if (const int error = getaddrinfo(host, nullptr, &hints, &server); error != 0) {
      throw std::runtime_error(std::string(host) + ": " + gai_strerror(error));
    }
    const DAT_RETURN result =
        dat_ep_connect(ep_, server->ai_addr, qualifier, std::chrono::microseconds(timeout).count(),
                       0, nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
    freeaddrinfo(server);
    check(result, "dat_ep_connect");
    wait_until([this] { return connected_; });
  }

  template <typename Condition>
  void wait_until(Condition condition) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [&] { return condition() || !failure_.empty(); });
    if (!failure_.empty()) throw std::runtime_error(failure_);
    if (!condition()) throw std::runtime_error("the target does not answer");
  }

  void settle(Slot& slot) {
    wait_until([&slot] { return slot.idle(); });
    if (slot.status != Status::ok) throw std::runtime_error(describe(slot.status));
  }

  /// Slots are used in turn, so this is the one with the oldest command.
  Slot& next_slot() {
    Slot& slot = slots_[turn_++ % slots_.size()];
    settle(slot);
    return slot;
  }

  void issue(Slot& slot, Action action, uint64_t offset, size_t length) {
    slot.command = {action, static_cast<uint32_t>(&slot - slots_.data()),
                    offset, static_cast<uint32_t>(length),
                    0,      reinterpret_cast<uintptr_t>(slot.data.data())};
    {
      const std::lock_guard lock(mutex_);
      slot.sending = slot.unanswered = true;
      slot.exposed = length != 0;
    }
    if (length != 0) {
      const int rights = action == Action::write
                             ? DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG
                             : DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
      DAT_LMR_CONTEXT unused = 0;
      check(dat_lmr_fmr(slot.lmr, DAT_MEM_TYPE_VIRTUAL, {.for_va = slot.data.data()},
                        pages_for(length), static_cast<DAT_MEM_PRIV_FLAGS>(rights), DAT_VA_TYPE_VA,
                        ep_, {.as_ptr = &slot}, DAT_COMPLETION_SUPPRESS_FLAG, &unused,
                        &slot.command.key),
            "dat_lmr_fmr");
    }
    // Requests run in order, so the key is live by the time the target has it.
    DAT_LMR_TRIPLET message = segment(slot.command, key_);
    check(dat_ep_post_send(ep_, 1, &message, {.as_ptr = &slot}, DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_send");
  }

  // The upcall's part. The main thread holds the mutex only for a moment, so taking it is no wait.

  static void upcall(DAT_PVOID initiator, const DAT_EVENT* event, DAT_BOOLEAN) {
    Initiator& self = *static_cast<Initiator*>(initiator);
    const std::lock_guard lock(self.mutex_);
    try {
      self.on_event(*event);
    } catch (const std::exception& error) {
      if (self.failure_.empty()) self.failure_ = error.what();
    }
    self.changed_.notify_one();
  }

  void on_event(const DAT_EVENT& event) {
    switch (event.event_number) {
      case DAT_CONNECTION_EVENT_ESTABLISHED: connected_ = true; return;
      case DAT_DTO_COMPLETION_EVENT:
        return on_completion(event.event_data.dto_completion_event_data);
      case DAT_CONNECTION_EVENT_DISCONNECTED: throw std::runtime_error("the target disconnected");
      default: throw std::runtime_error(dapple_last_failure());
    }
  }

  void on_completion(const DAT_DTO_COMPLETION_EVENT_DATA& completion) {
    // The connection event will say why.
    if (completion.status == DAT_DTO_ERR_FLUSHED) return;
    if (completion.status != DAT_DTO_SUCCESS) throw std::runtime_error(dapple_last_failure());
    Slot& slot = *static_cast<Slot*>(completion.user_cookie.as_ptr);
    if (completion.operation == DAT_DTO_SEND) slot.sending = false;
    if (completion.operation == DAT_DTO_LMR_INVALIDATE) slot.exposed = false;
    if (completion.operation == DAT_DTO_RECEIVE) {
      const Reply reply = slot.inbox;
      await_reply(slot);
      on_reply(reply, completion.transfered_length);
    }
  }

  void on_reply(const Reply& reply, size_t length) {
    if (length != sizeof reply || reply.tag >= slots_.size() || !slots_[reply.tag].unanswered) {
      throw std::runtime_error("the target sent a malformed reply");
    }
    Slot& slot = slots_[reply.tag];
    slot.status = reply.status;
    slot.unanswered = false;
    if (slot.exposed)
      check(dat_lmr_invalidate(slot.lmr, ep_, {.as_ptr = &slot}, DAT_COMPLETION_DEFAULT_FLAG),
            "dat_lmr_invalidate");
  }

  void await_reply(Slot& slot) {
    DAT_LMR_TRIPLET message = segment(slot.inbox, key_);
    check(dat_ep_post_recv(ep_, 1, &message, {.as_ptr = &slot}, DAT_COMPLETION_DEFAULT_FLAG),
          "dat_ep_post_recv");
  }

  std::vector<Slot> slots_ = std::vector<Slot>(queue_depth);
  size_t turn_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool connected_ = false;
  std::string failure_;
  // After all that the upcall uses, so that it is closed before they go.
  Adapter adapter_;
  DAT_LMR_CONTEXT key_;
  DAT_EP_HANDLE ep_ = DAT_HANDLE_NULL;
};

}  // namespace
}  // namespace blockstore

int main(int argc, char** argv) try {
  using blockstore::parse_number;
  const std::string_view action = argc > 4 ? argv[4] : "";
  if (!(action == "put" && argc == 6) && !(action == "get" && argc == 7)) {
    throw std::runtime_error(
        "usage: blockstore-client ADAPTER QUALIFIER SERVER put OFFSET | get OFFSET LENGTH");
  }
  const uint64_t offset = parse_number(argv[5]);
  const uint64_t length = action == "get" ? parse_number(argv[6]) : 0;
  // Later commands' offsets would wrap round to the start of the store.
  if (offset > INT64_MAX) throw std::runtime_error(describe(blockstore::Status::out_of_range));

  blockstore::Initiator initiator(argv[1], parse_number(argv[2]), argv[3]);
  if (action == "put") {
    initiator.put(offset, stdin);
  } else {
    initiator.get(offset, length, stdout);
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "blockstore-client: %s\n", error.what());
  return EXIT_FAILURE;
}
