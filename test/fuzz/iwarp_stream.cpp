// The tcp provider's receive path, from a peer's bytes to registered memory and back. The input is
// a script in which the peer sends frames, the socket delivers them in pieces, and the consumer
// posts work and frees regions in between.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "providers/tcp/inbound.hpp"
#include "test/fuzz/target.hpp"

namespace {

using namespace dapl;
using namespace dapl::tcp;
using fuzz::check;

Key next_key = 0;

/// Fills everything that the peer may not both read and write.
constexpr std::byte secret{0xa5};
constexpr std::size_t leak_size = 16;

/// Regions of every kind, with guard bytes between them.
class Memory {
 public:
  enum Role : unsigned { open, absolute, write_only, read_only, local, foreign, window, roles };
  static constexpr std::size_t region_size = 256, stride = 2 * region_size;

  Memory(soft::Keys& keys, Zone& zone, const soft::Requester& peer) {
    std::fill(arena().begin(), arena().end(), secret);
    constexpr Rights all{true, true, true, true};
    const auto add = [&](Role role, Zone& in, Rights rights, std::uint64_t only_for = 0) {
      if (rights.remote_read && &in == &zone) std::memset(start(role), 1, region_size);
      regions_[role].emplace(
          keys, RegionSpec{&in, start(role), region_size, rights, role != absolute}, only_for);
      keys_[role] = regions_[role]->local_key();
    };
    add(open, zone, all);
    add(absolute, zone, all);
    add(write_only, zone, {.local_write = true, .remote_write = true});
    add(read_only, zone, {.remote_read = true});
    add(local, zone, {.local_write = true});
    add(foreign, other_zone_, all);
    add(window, zone, all, peer.connection);
    std::copy(arena().begin(), arena().end(), allowed_.begin());
  }

  Segment segment(Role role, std::size_t offset, std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(start(role) + offset), length, keys_[role]};
  }

  /// From now on the region must neither change nor be read.
  void free(Role role) {
    regions_[role].reset();
    std::fill_n(start(role), region_size, secret);
    std::fill_n(&allowed_[offset_of(role)], region_size, secret);
  }

  /// Takes note of whatever has been put in a place that the consumer offered.
  void allow(const Segment& segment) {
    const auto offset = static_cast<std::size_t>(segment.data() - arena().data());
    if (regions_[offset / stride]) std::memcpy(&allowed_[offset], segment.data(), segment.length);
  }

  void check_guards() {
    for (const Role role : {open, absolute, write_only, window})
      allow(segment(role, 0, region_size));
    check(std::memcmp(allowed_.data(), arena().data(), arena_size) == 0,
          "the peer changes only what it has a key or a posted buffer for");
  }

 private:
  static constexpr std::size_t arena_size = roles * stride + region_size;

  /// At the same address in every run, so that an input which names it can be replayed.
  static std::span<std::byte> arena() {
    static void* const memory = mmap(reinterpret_cast<void*>(0x10000000), arena_size,
                                     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return {static_cast<std::byte*>(memory), arena_size};
  }
  static std::size_t offset_of(Role role) { return role * stride + region_size; }
  static std::byte* start(Role role) { return arena().data() + offset_of(role); }

  Zone other_zone_;
  std::array<std::optional<soft::Region>, roles> regions_;
  std::array<Key, roles> keys_{};
  std::array<std::byte, arena_size> allowed_{};
};

/// Stands in for the core.
class Consumer final : public ConnectionHost {
 public:
  explicit Consumer(Memory& memory) : memory_(memory) {
    requests_ = WorkQueue(depth);
    receives_ = WorkQueue(depth);
  }

  void post(Operation operation, unsigned size) {
    WorkQueue& queue = operation == Operation::receive ? receives_ : requests_;
    if (queue.size() == depth) return;
    const bool is_atomic = operation == Operation::fetch_add;
    const bool gives = operation == Operation::send || operation == Operation::write;
    Work& work = queue.spare();
    work = {};
    work.operation = operation;
    work.length = is_atomic ? 8 : size % 128;
    work.segment_count = work.length == 0 ? 0 : 1;
    work.only_segment = memory_.segment(gives ? Memory::read_only : Memory::local, 64, work.length);
    if (work.length > 1 && !is_atomic && size >= 128) {
      // In two pieces, with a gap between them that must stay as it is.
      auto& pieces = (operation == Operation::receive ? scatter_ : gather_)[queue.tail() % depth];
      pieces = {work.only_segment, work.only_segment};
      pieces[0].length = work.length / 2;
      pieces[1].length -= pieces[0].length;
      pieces[1].address += pieces[0].length + 16;
      work.segment_count = 2;
      work.many_segments = pieces.data();
    }
    queue.push();
  }

  /// The oldest receive and the oldest read may hold part of a message.
  void allow_partial_messages() {
    if (!receives_.empty()) allow(receives_.front());
    if (!requests_.empty()) allow(requests_.front());
  }

  bool has_ended() const { return ended_; }

  void complete_request(Status status) noexcept override { complete(requests_, status); }
  void complete_receive(Status status, const Arrival& arrival) noexcept override {
    check(status != DAT_DTO_SUCCESS || arrival.kind == Arrival::Kind::write_immediate ||
              receives_.empty() || arrival.length <= receives_.front().length,
          "a message is no longer than its receive");
    complete(receives_, status);
  }
  void ended(Outcome, std::string_view cause, tcp::Bytes) noexcept override {
    check(ended_ || !cause.empty(), "an end has a cause");
    ended_ = true;
  }

  // A stream has no use for these.
  void claim_shared_receive(std::uint32_t) noexcept override { std::abort(); }
  void established(std::uint16_t, tcp::Bytes) noexcept override { std::abort(); }
  void device_error() noexcept override { std::abort(); }
  void peer_found(const DatagramPeer&, tcp::Bytes) noexcept override { std::abort(); }
  void peer_failed(const Address&, Outcome, std::string_view, tcp::Bytes) noexcept override {
    std::abort();
  }

 private:
  static constexpr std::uint32_t depth = 4;

  const Work* claim_from_shared_queue() noexcept override { return nullptr; }

  void allow(const Work& work) {
    if (work.operation == Operation::send || work.operation == Operation::write) return;
    for (const Segment& segment : work.segments()) memory_.allow(segment);
  }

  void complete(WorkQueue& queue, Status status) {
    check(!queue.empty(), "only posted work completes");
    allow(queue.front());
    queue.pop();
    ended_ = ended_ || status != DAT_DTO_SUCCESS;
  }

  Memory& memory_;
  std::array<std::array<Segment, 2>, depth> scatter_{}, gather_{};
  bool ended_ = false;
};

class Stream {
 public:
  Stream(unsigned options, bool input_has_secret)
      : peer_{&zone_, keys_.new_connection_id()},
        memory_(keys_, zone_, peer_),
        consumer_(memory_),
        outbound_(consumer_, keys_, peer_, buffers()),
        inbound_(consumer_, keys_, peer_, outbound_, buffers()),
        watch_for_leaks_(!input_has_secret) {
    const auto depth = static_cast<std::uint16_t>(options >> 4U & 3U);
    const Terms terms{.crc = (options & 1U) != 0,
                      .depths = {depth, 2},
                      .ready = static_cast<Ready>(options >> 1U & 3U),
                      .wire_reads_out = 2,
                      .may_be_dapple = (options & 8U) != 0};
    outbound_.start(terms, 128);
    inbound_.start(terms.crc, terms.ready);
  }

  void run(fuzz::Input& input) {
    constexpr std::array operations{Operation::receive, Operation::read, Operation::fetch_add,
                                    Operation::send, Operation::write};
    while (!input.empty() && !consumer_.has_ended()) {
      const unsigned move = input.byte();
      const unsigned amount = input.byte();
      switch (move % 8) {
        case 0: queue_bytes(input.take(amount)); break;
        case 1: queue_frame(input.take(amount + (move & 0x80U))); break;
        case 2: deliver(amount); break;
        case 3: deliver_in_place(amount); break;
        case 4: consumer_.post(operations[move / 8 % operations.size()], amount); break;
        case 5: write_out(amount); break;
        case 6: memory_.free(static_cast<Memory::Role>(amount % Memory::roles)); break;
        default:
          if (amount == 0) inbound_.begin_disconnect();
          if (amount == 1) inbound_.read_ahead();
          deliver(in_flight_.size());
      }
      check_memory();
    }
    if (!consumer_.has_ended()) deliver(in_flight_.size());
    write_out(255);
    if (const auto output = outbound_.final_output()) check_output(output->bytes());
    check_memory();
  }

 private:
  static BufferPool& buffers() {
    static BufferPool pool;
    return pool;
  }

  void queue_bytes(tcp::Bytes bytes) {
    in_flight_.insert(in_flight_.end(), bytes.begin(), bytes.end());
  }

  /// With a true length and CRC, which the fuzzer would seldom hit upon.
  void queue_frame(tcp::Bytes content) {
    const std::size_t start = in_flight_.size();
    in_flight_.resize(start + length_size);
    store<std::uint16_t>(&in_flight_[start], content.size());
    queue_bytes(content);
    in_flight_.resize(start + frame_size(&in_flight_[start]));
    set_crc(std::span(in_flight_).subspan(start));
  }

  void deliver(std::size_t most) {
    const auto end = in_flight_.begin() + std::min(most, in_flight_.size());
    // A new block of the exact size, so that the sanitizer sees a read past its end.
    std::vector<std::byte> input(left_over_.size() + (end - in_flight_.begin()));
    std::copy(in_flight_.begin(), end,
              std::copy(left_over_.begin(), left_over_.end(), input.begin()));
    in_flight_.erase(in_flight_.begin(), end);

    tcp::Bytes rest = input;
    Inbound::Stop stop = inbound_.consume(rest);
    if (stop == Inbound::Stop::ready) stop = inbound_.consume(rest);
    check(stop != Inbound::Stop::terminated || consumer_.has_ended(), "the core hears of an end");
    check(stop != Inbound::Stop::need_input || rest.size() < max_frame_size,
          "left-overs are bounded");
    if (stop == Inbound::Stop::disconnect)
      consumer_.ended(Outcome::disconnected, "by the peer", {});
    left_over_.assign(rest.begin(), rest.end());
  }

  /// As the socket does with a large payload.
  void deliver_in_place(std::size_t most) {
    if (!left_over_.empty()) return;
    std::array<iovec, 2> vectors{};
    const std::size_t count = inbound_.destination(vectors).vectors;
    most = std::min(most, in_flight_.size());
    std::size_t placed = 0;
    for (const iovec& vector : std::span(vectors).first(count)) {
      const std::size_t size = std::min(vector.iov_len, most - placed);
      std::copy_n(in_flight_.begin() + placed, size, static_cast<std::byte*>(vector.iov_base));
      placed += size;
    }
    inbound_.placed(placed);
    in_flight_.erase(in_flight_.begin(), in_flight_.begin() + placed);
  }

  /// The socket takes `most` bytes, or all of them if that is 255.
  void write_out(std::size_t most) {
    static Batch batch;
    if (!outbound_.pending() || !outbound_.fill(batch)) return;
    for (const iovec& vector : batch.vectors()) {
      check_output({static_cast<const std::byte*>(vector.iov_base), vector.iov_len});
    }
    outbound_.commit(batch, most == 255 ? batch.size() : std::min(most, batch.size()));
  }

  void check_output(tcp::Bytes bytes) const {
    check(!watch_for_leaks_ ||
              std::search_n(bytes.begin(), bytes.end(), leak_size, secret) == bytes.end(),
          "the peer reads only what it has a key for");
  }

  void check_memory() {
    consumer_.allow_partial_messages();
    memory_.check_guards();
  }

  Zone zone_;
  soft::Keys keys_;
  soft::Requester peer_;
  Memory memory_;
  Consumer consumer_;
  Outbound outbound_;
  Inbound inbound_;
  std::vector<std::byte> in_flight_, left_over_;
  bool watch_for_leaks_;
};

/// The MPA request or reply that comes before the frames.
void check_startup_frame(tcp::Bytes bytes) {
  constexpr Depths own{4, 4};
  for (const auto kind : {StartupFrame::Kind::request, StartupFrame::Kind::reply}) {
    const auto [state, size, startup] = parse_startup_frame(kind, bytes);
    check(state != ParsedStartupFrame::State::partial || bytes.size() < StartupFrame::max_size,
          "a startup frame is bounded");
    if (state != ParsedStartupFrame::State::whole) continue;
    check(size <= bytes.size() && fuzz::lies_within(startup.private_data, bytes.first(size)),
          "private data is part of the startup frame");
    if (const auto reason = rejection_data(startup)) {
      check(fuzz::lies_within(*reason, bytes), "so is a rejection's");
    }
    const auto terms = kind == StartupFrame::Kind::reply
                           ? initiator_terms(startup, own, false)
                           : responder_terms(make_acceptance(startup, own, false, {}), own);
    check(!terms || (terms->depths.in <= own.in && terms->depths.out <= own.out),
          "a peer cannot raise our read depths");
  }
}

}  // namespace

/// Replaces the C library's, so that the regions have the keys 1, 2, 3 and so on.
extern "C" int getentropy(void* buffer, std::size_t size) {
  const std::span keys(static_cast<Key*>(buffer), size / sizeof(Key));
  std::generate(keys.rbegin(), keys.rend(), [] { return ++next_key; });
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::Input input(data, size);
  const unsigned options = input.byte();
  if (options >= 0x80) {
    check_startup_frame(input.rest());
    return 0;
  }
  next_key = 0;
  const fuzz::Bytes script = input.rest();
  Stream(options, std::find(script.begin(), script.end(), secret) != script.end()).run(input);
  return 0;
}
