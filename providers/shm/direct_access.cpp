#include "providers/shm/direct_access.hpp"

#include <algorithm>

#include "providers/shm/region.hpp"

namespace dapl::shm {
namespace {

using Direction = Peer::Copy::Direction;

iovec span_of(std::uint64_t start, std::uint64_t end) noexcept {
  return {reinterpret_cast<void*>(start), end - start};
}

/// Consumers spin on the end of a write, so its last aligned word goes alone and after the rest.
bool write_directly(Peer& peer, const Segment& source, std::uint64_t start,
                    Peer::Copy copy) noexcept {
  constexpr std::uint64_t word = sizeof(std::uint64_t);
  const std::uint64_t end = start + source.length;
  const std::uint64_t word_end = end & ~(word - 1);
  // The kernel may copy less than a word byte by byte, which would tear a flag of 2 or 4 bytes.
  if (end % 2 == 0 && (end != word_end || source.length < word)) return false;

  std::array<iovec, Peer::Copy::max_pieces> there{};
  std::size_t pieces = 0;
  for (const std::uint64_t boundary : {word_end - word, word_end, end}) {
    if (boundary > start) there[pieces++] = span_of(std::exchange(start, boundary), boundary);
  }
  const iovec here{source.data(), source.length};
  copy.here = {&here, 1};
  copy.there = {there.data(), pieces};
  return peer.copy(copy) == Copied::all;
}

bool read_directly(Peer& peer, const Segment& sink, std::uint64_t start, Peer::Copy copy) noexcept {
  std::array<std::byte, soft::tail_size> tail;
  const std::size_t tail_size = std::min<std::size_t>(sink.length, tail.size());
  const std::size_t body = sink.length - tail_size;
  const std::array here{iovec{sink.data(), body}, iovec{tail.data(), tail_size}};
  const iovec there = span_of(start, start + sink.length);
  copy.here = here;
  copy.there = {&there, 1};
  if (peer.copy(copy) != Copied::all) return false;
  soft::store_tail(sink.data() + body, {tail.data(), tail_size});
  return true;
}

}  // namespace

void grant(Peer& peer, const soft::Keys& keys, Key key, bool serves_reads) noexcept {
  auto* const region = static_cast<Region*>(keys.find(key));
  if (region == nullptr) return;
  const RegionSpec& spec = region->spec();
  std::uint64_t tag = key;
  if (spec.rights.remote_read && serves_reads && peer.pulls()) tag |= Grant::read;
  if (spec.rights.remote_write && peer.pushes()) tag |= Grant::write;
  Grant& slot = peer.ours().grant_for(key);
  if (tag == key || slot.tag == tag || !region->add_grantee(peer.channel().id())) return;

  const auto base = reinterpret_cast<std::uintptr_t>(spec.address);
  slot.start = spec.zero_based ? 0 : base;
  slot.base = base;
  slot.length = spec.length;
  slot.tag = tag;
}

void revoke_grant(Peer& peer, Key key) noexcept {
  Grant& slot = peer.ours().grant_for(key);
  if (static_cast<Key>(slot.tag) == key) slot.tag = 0;
}

bool access_directly(Peer& peer, const Work& work) noexcept {
  const bool writes = work.operation == Operation::write;
  const Grant& slot = peer.theirs().grant_for(work.remote_key);
  const std::uint64_t tag = slot.tag;
  const std::uint64_t length = slot.length;
  const std::uint64_t offset = work.remote_address - slot.start;
  if (static_cast<Key>(tag) != work.remote_key ||
      (tag & (writes ? Grant::write : Grant::read)) == 0 || offset > length ||
      work.length > length - offset) {
    return false;
  }
  const Peer::Copy copy{writes ? Direction::push : Direction::pull, {}, {}, &slot, tag};
  return (writes ? write_directly : read_directly)(peer, work.only_segment, slot.base + offset,
                                                   copy);
}

}  // namespace dapl::shm
