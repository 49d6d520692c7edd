// The block store's client: copies standard input into the store, or part of the store out.
//
//   c++ -std=c++20 -pthread client.cpp -o blockstore-client $(pkg-config --cflags --libs kdat)
//   ./blockstore-client ADAPTER QUALIFIER SERVER put OFFSET <FILE
//   ./blockstore-client ADAPTER QUALIFIER SERVER get OFFSET LENGTH >FILE
//
// A buffer is open to the target for one command only: it is fast-registered just before the
// command is sent, and its key is revoked before the result is believed.
#include <dat2/kdat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <dat2/dapple.hpp>
#include <mutex>
#include <utility>
#include <vector>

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
  dapple::Handle lmr;
  Status status;
  bool sending;
  bool unanswered;
  bool exposed;

  [[nodiscard]] bool idle() const { return !sending && !unanswered && !exposed; }
};

class Initiator {
 public:
  explicit Initiator(const char* adapter) : ia_(adapter) {
    for (Slot& slot : slots_) {
      const auto pages = static_cast<DAT_COUNT>(pages_for(max_transfer));
      DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
      dapple::check(dat_lmr_allocate(ia_.get(), pz_.get(), pages, DAT_LMR_SCOPE_PZ, &lmr),
                    "dat_lmr_allocate");
      slot.lmr = dapple::Handle(lmr, dat_lmr_free, pz_);
      await_reply(slot);
    }
    evd_.start_upcalls(*this);
  }
  Initiator(const Initiator&) = delete;
  Initiator& operator=(const Initiator&) = delete;
  ~Initiator() { evd_.stop_upcalls(); }

  void connect(DAT_CONN_QUAL qualifier, const char* host) {
    endpoint_.connect(ia_.resolve(host), qualifier, timeout);
    wait_until([this] { return connected_; });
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

  /// The upcall. The main thread holds the mutex only for a moment, so taking it is no wait.
  void operator()(const dapple::Event& event) {
    const std::lock_guard lock(mutex_);
    try {
      on_event(event);
    } catch (const std::exception& error) {
      if (failure_.empty()) failure_ = error.what();
    }
    changed_.notify_one();
  }

 private:
  static size_t pages_for(size_t length) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    return (length + page - 1) / page;
  }

  // The main thread's part.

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
      const DAT_MEM_PRIV_FLAGS rights =
          action == Action::write ? DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG
                                  : DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
      DAT_LMR_CONTEXT unused = 0;
      dapple::check(
          dat_lmr_fmr(slot.lmr.get(), DAT_MEM_TYPE_VIRTUAL, {.for_va = slot.data.data()},
                      pages_for(length), rights, DAT_VA_TYPE_VA, endpoint_.get(), {.as_ptr = &slot},
                      DAT_COMPLETION_SUPPRESS_FLAG, &unused, &slot.command.key),
          "dat_lmr_fmr");
    }
    // Requests run in order, so the key is live by the time the target has it.
    endpoint_.post_send(lmr_.segment(slot.command), &slot);
  }

  // The upcall's part.

  void on_event(const dapple::Event& event) {
    if (const auto completion = event.as<dapple::Completion>()) {
      // After a flush, the connection event will say why.
      if (completion->status != DAT_DTO_ERR_FLUSHED) on_success(event.expect<dapple::Completion>());
    } else {
      connected_ = event.expect(DAT_CONNECTION_EVENT_ESTABLISHED).established();
    }
  }

  void on_success(const dapple::Completion& completion) {
    Slot& slot = *completion.pointer<Slot>();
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
      dapple::check(dat_lmr_invalidate(slot.lmr.get(), endpoint_.get(), {.as_ptr = &slot},
                                       DAT_COMPLETION_DEFAULT_FLAG),
                    "dat_lmr_invalidate");
  }

  void await_reply(Slot& slot) { endpoint_.post_recv(lmr_.segment(slot.inbox), &slot); }

  std::vector<Slot> slots_ = std::vector<Slot>(queue_depth);
  size_t turn_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool connected_ = false;
  std::string failure_;
  dapple::Ia ia_;
  dapple::Pz pz_{ia_};
  dapple::Lmr lmr_{pz_, slots_};
  dapple::Evd evd_{ia_, queue_length, DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG};
  dapple::Endpoint endpoint_{pz_, evd_, evd_, evd_};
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

  blockstore::Initiator initiator(argv[1]);
  initiator.connect(parse_number(argv[2]), argv[3]);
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
