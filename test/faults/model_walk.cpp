// Random calls, valid and not, on a pair of adapters. Codes, states, events and bytes must be as
// model.hpp says.
#include <array>
#include <cstdio>
#include <cstring>

#include "test/faults/dice.hpp"
#include "test/faults/model.hpp"
#include "test/faults/setting.hpp"

namespace faults {
namespace {

using model::Fate;
using Kind = model::Request::Kind;

constexpr unsigned endpoint_count = 2;
/// Each request of a burst has a lane of memory to itself, so that their order cannot matter.
constexpr unsigned lane_count = 3;
constexpr unsigned lane_size = 72 * 1024;
constexpr unsigned guard_size = 64;

/// Where the model gives no subtype, DAT leaves it open.
void require_code(DAT_RETURN actual, DAT_RETURN expected, Where where = {}) {
  const DAT_RETURN open = DAT_GET_SUBTYPE(expected) == DAT_NO_SUBTYPE ? DAT_SUBTYPE_MASK : 0;
  if ((actual & ~open) == expected) return;
  throw Failure("expected " + describe(expected) + ", got " + describe(actual), where);
}

// Each object is its own model, with the real thing beside it.

struct Region : model::Region {
  Buffer real;  // followed by guard bytes
};

struct Link : model::Endpoint {
  support::Endpoint real;
  Region* inbox = nullptr;
  unsigned next_slot = 0;
};

struct Side {
  explicit Side(const std::string& name)
      : adapter(name), other_zone(adapter.new_pz()), listener(adapter.listen()) {}

  Adapter adapter;
  DAT_PZ_HANDLE other_zone;
  Listener listener;
  std::array<Link, endpoint_count> links;
  std::array<Region, endpoint_count> inboxes;
  /// The first is always registered, with every right; the others come and go.
  std::array<Region, 3> regions;
};

DAT_LMR_TRIPLET local(model::Range range) {
  const Buffer& real = static_cast<Region*>(range.region)->real;
  return {real.address() + range.offset, static_cast<DAT_SEG_LENGTH>(range.length),
          real.lmr_context};
}

DAT_RMR_TRIPLET remote(model::Range range) {
  const DAT_LMR_TRIPLET place = local(range);
  return {place.virtual_address, place.segment_length,
          static_cast<Region*>(range.region)->real.rmr_context};
}

class Walk {
 public:
  Walk(const std::string& adapter, std::uint64_t seed)
      : dice_(seed),
        sides_{Side(adapter), Side(adapter)},
        soft_(!in_guest()),
        soft_iwarp_(is_soft_iwarp(adapter)) {
    for (Side& side : sides_) {
      for (Region& region : side.regions) allocate(side, region, lane_count * lane_size + 1);
      for (unsigned index = 0; index < endpoint_count; ++index) {
        allocate(side, side.inboxes[index], (model::queue_depth + 1) * lane_size);
        side.links[index].inbox = &side.inboxes[index];
        side.links[index].real = side.adapter.endpoint(attributes());
      }
    }
  }

  void step() {
    struct Move {
      const char* name;
      unsigned weight;
      void (Walk::*make)(Link&);
    };
    static constexpr std::array moves{
        Move{"connect", 12, &Walk::connect},       Move{"disconnect", 2, &Walk::disconnect},
        Move{"reset", 12, &Walk::reset},           Move{"replace", 1, &Walk::replace_endpoint},
        Move{"receive", 20, &Walk::post_receives}, Move{"burst", 40, &Walk::post_burst},
        Move{"trespass", 3, &Walk::trespass},      Move{"register", 6, &Walk::change_region},
        Move{"misuse", 4, &Walk::misuse}};
    unsigned roll = dice_.below(100);
    const Move* move = moves.data();
    for (; roll >= move->weight; ++move) roll -= move->weight;

    near_ = dice_.below(2);
    try {
      (this->*move->make)(any_link(near()));
      check_everything();
    } catch (const Failure& failure) {
      throw std::runtime_error(std::string("in a ") + move->name + ": " + failure.what());
    }
  }

  [[nodiscard]] unsigned transfers() const { return transfers_; }

 private:
  static DAT_EP_ATTR attributes() {
    DAT_EP_ATTR result = modest_attributes();
    result.max_recv_dtos = model::queue_depth;
    return result;
  }

  Side& near() { return sides_[near_]; }
  Side& far() { return sides_[1 - near_]; }
  Link& any_link(Side& side) { return side.links[dice_.below(endpoint_count)]; }
  Region& any_region(Side& side) { return side.regions[dice_.below(side.regions.size())]; }

  void allocate(Side& side, Region& region, std::size_t size) {
    region.real.bytes = side.adapter.memory(size + guard_size).first(size);
    region.real.fill(dice_.next());
    region.bytes.assign(region.real.bytes.begin(), region.real.bytes.end());
    register_region(side, region, Adapter::all_rights, true);
  }

  static void register_region(Side& side, Region& region, unsigned rights, bool own_zone) {
    region.real = side.adapter.register_memory(region.real.bytes, rights,
                                               own_zone ? DAT_HANDLE_NULL : side.other_zone);
    region.registered = true;
    region.rights = rights;
    region.in_endpoints_zone = own_zone;
  }

  /// A region has at most one thing wrong with it, since DAT does not rank the errors.
  model::Range any_range(Region& region, unsigned lane, std::size_t length) {
    const bool is_sound =
        region.registered && region.rights == Adapter::all_rights && region.in_endpoints_zone;
    if (is_sound && dice_.one_in(16)) return {&region, region.bytes.size() - length + 1, length};
    return {&region, lane * lane_size + dice_.below(lane_size - length + 1), length};
  }

  // Moves

  void connect(Link& link) {
    std::string greeting(dice_.below(48), '\0');
    for (char& letter : greeting) letter = static_cast<char>(dice_.next());
    Address to = far().listener.address;
    const DAT_RETURN code = dat_ep_connect(link.real.handle, to.pointer(), to.qualifier,
                                           DAT_TIMEOUT_INFINITE, greeting.size(), greeting.data(),
                                           DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
    require_code(code, link.connect());
    if (code != DAT_SUCCESS) return;

    DAT_CR_HANDLE request = next_request(far().listener.evd);
    DAT_CR_PARAM param{};
    must(dat_cr_query(request, DAT_CR_FIELD_ALL, &param));
    const std::string_view seen(static_cast<char*>(param.private_data), param.private_data_size);
    require(seen.starts_with(greeting), "the private data changed on its way");

    // Any of these may be tried while the request is pending.
    if (dice_.one_in(4)) post_receives(link);
    if (dice_.one_in(8)) post_burst(link);
    if (dice_.one_in(8)) reset(link);
    if (dice_.one_in(10)) {
      disconnect(link);
    } else if (!dice_.one_in(8) && accept(request, any_link(far()), link)) {
      return;
    } else {
      link.end(DAT_CONNECTION_EVENT_PEER_REJECTED);
    }
    must(dat_cr_reject(request, 0, nullptr));
  }

  static bool accept(DAT_CR_HANDLE request, Link& link, Link& caller) {
    const DAT_RETURN code = dat_cr_accept(request, link.real.handle, 0, nullptr);
    require_code(code, link.accept(caller));
    return code == DAT_SUCCESS;
  }

  void disconnect(Link& link) {
    const auto how = dice_.one_in(2) ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG;
    require_code(dat_ep_disconnect(link.real.handle, how), link.disconnect());
  }

  void reset(Link& link) { require_code(dat_ep_reset(link.real.handle), link.reset()); }

  void replace_endpoint(Link& link) {
    must(dat_ep_free(link.real.handle));
    require_code(dat_ep_reset(link.real.handle), error(DAT_INVALID_HANDLE));
    link.disconnect();
    static_cast<model::Endpoint&>(link) = {};
    // Whether a freed endpoint's last events are delivered is left open.
    for (auto* evd : {link.real.recv_evd, link.real.request_evd, link.real.connect_evd}) {
      must(dat_evd_free(evd));
    }
    link.real = near().adapter.endpoint(attributes());
  }

  void post_receives(Link& link) {
    for (unsigned count = 1 + dice_.below(3); count != 0; --count) {
      model::Range range{link.inbox, std::size_t{link.next_slot} * lane_size,
                         dice_.size(lane_size)};
      if (link.posted_receives.size() < model::queue_depth && dice_.one_in(8)) {
        const model::Range other = any_range(any_region(near()), 0, range.length);
        if (Link::check_local(other, DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != DAT_SUCCESS) range = other;
      }
      DAT_LMR_TRIPLET segment = local(range);
      const DAT_RETURN code = dat_ep_post_recv(link.real.handle, 1, &segment, cookie(++cookies_),
                                               DAT_COMPLETION_DEFAULT_FLAG);
      require_code(code, link.post_receive(cookies_, range));
      if (code == DAT_SUCCESS) link.next_slot = (link.next_slot + 1) % (model::queue_depth + 1);
    }
  }

  model::Request any_request(Link& link, Kind kind, unsigned lane) {
    std::size_t length = dice_.size(lane_size);
    if (kind == Kind::send && link.peer != nullptr) {
      length = std::min(length, link.peer->posted_receives.front().second.length);
    }
    const model::Range sound{near().regions.data(), 0, length};
    return {kind, ++cookies_, false,
            link.takes_requests() ? any_range(any_region(near()), lane, length) : sound,
            any_range(any_region(far()), lane, length)};
  }

  void post(Link& link, const model::Request& request) {
    // The same bytes, in one segment or two.
    std::array segments{local(request.local), local(request.local)};
    segments[0].segment_length = 1 + dice_.below(request.local.length);
    // Soft-iWARP reads each segment apart, so the first could arrive though the second is refused.
    const bool overreads = request.kind == Kind::read && !request.remote.in_bounds();
    if (dice_.one_in(2) || (overreads && soft_iwarp_)) segments[0] = segments[1];
    segments[1].virtual_address += segments[0].segment_length;
    segments[1].segment_length -= segments[0].segment_length;
    const DAT_COUNT count = segments[1].segment_length == 0 ? 1 : 2;

    DAT_RMR_TRIPLET target = remote(request.remote);
    const DAT_CONTEXT id = cookie(request.cookie);
    const auto flags =
        request.suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG;
    const auto rdma = request.kind == Kind::read ? dat_ep_post_rdma_read : dat_ep_post_rdma_write;
    const DAT_RETURN code =
        request.kind == Kind::send
            ? dat_ep_post_send(link.real.handle, count, segments.data(), id, flags)
            : rdma(link.real.handle, count, segments.data(), id, &target, flags);
    require_code(code, link.post(request));
    if (code == DAT_SUCCESS && link.peer != nullptr) ++transfers_;
  }

  void post_burst(Link& link) {
    for (unsigned lane = 0; lane < lane_count; ++lane) {
      const bool may_send = link.peer == nullptr || !link.peer->posted_receives.empty();
      const Kind rdma = dice_.one_in(2) ? Kind::read : Kind::write;
      model::Request request =
          any_request(link, may_send && dice_.one_in(2) ? Kind::send : rdma, lane);
      request.suppressed = dice_.one_in(4);
      if (Link::peer_allows(request)) post(link, request);
    }
    // Once a read has come back, everything before it is in place.
    post(link, {Kind::read, ++cookies_, false, scratch(near()), scratch(far())});
  }

  /// The byte after the last lane.
  static model::Range scratch(Side& side) {
    return {side.regions.data(), side.regions[0].bytes.size() - 1, 1};
  }

  /// RDMA that the peer must refuse.
  void trespass(Link& link) {
    for (int tries = 0; tries < 8; ++tries) {
      const model::Request request =
          any_request(link, dice_.one_in(2) ? Kind::read : Kind::write, 0);
      // iWARP checks each segment alone, so those before the first bad one are placed.
      const bool may_land_in_part = !request.remote.in_bounds() && request.local.length > 256;
      if (!Link::peer_allows(request) && !may_land_in_part) return post(link, request);
    }
  }

  void change_region(Link& /*link*/) {
    Region& region = near().regions[1 + dice_.below(near().regions.size() - 1)];
    const DAT_RETURN freed = dat_lmr_free(region.real.lmr);
    require_code(freed, region.registered ? DAT_RETURN{DAT_SUCCESS} : error(DAT_INVALID_HANDLE));
    region.registered = false;
    // A device soon hands out a dead key again, so only a random one stays dead.
    if (soft_ && freed == DAT_SUCCESS && dice_.one_in(4)) return;

    constexpr unsigned local_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
    constexpr std::array<unsigned, 4> lesser{
        local_rights, local_rights | DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
        local_rights | DAT_MEM_PRIV_REMOTE_READ_FLAG,
        DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG};
    if (dice_.one_in(2)) {
      register_region(near(), region, lesser[dice_.below(lesser.size())], true);
    } else {
      register_region(near(), region, Adapter::all_rights, !dice_.one_in(4));
    }
  }

  void misuse(Link& link) {
    DAT_PSP_HANDLE second = DAT_HANDLE_NULL;
    const Listener& listener = near().listener;
    require_code(dat_psp_create(near().adapter.ia(), listener.address.qualifier, listener.evd,
                                DAT_PSP_CONSUMER_FLAG, &second),
                 DAT_CONN_QUAL_IN_USE);
    require_code(dat_pz_free(near().adapter.pz()), bad_state(DAT_INVALID_STATE_PZ_IN_USE));
    require_code(dat_evd_free(link.real.recv_evd), bad_state(DAT_INVALID_STATE_EVD_IN_USE));
    require_code(near().adapter.close(DAT_CLOSE_GRACEFUL_FLAG),
                 bad_state(DAT_INVALID_STATE_IA_IN_USE));
    require_code(dat_ep_free(link.real.recv_evd), error(DAT_INVALID_HANDLE));
    require_code(dat_ep_disconnect(link.real.handle, static_cast<DAT_CLOSE_FLAGS>(7)),
                 bad_argument(2));
  }

  // Checks

  static void check_completions(DAT_EVD_HANDLE evd, std::deque<model::Completion>& due) {
    for (; !due.empty(); due.pop_front()) {
      const model::Completion& expected = due.front();
      const Completion actual = next_completion(evd);
      require(actual.user_cookie.as_64 == expected.cookie, "the wrong operation completed");
      const bool done = actual.status == DAT_DTO_SUCCESS;
      const bool fits =
          expected.fate == Fate::any || (expected.fate == Fate::failed && !done) ||
          (expected.fate == Fate::flushed && actual.status == DAT_DTO_ERR_FLUSHED) ||
          (expected.fate == Fate::done && done && actual.transfered_length == expected.length);
      require(fits, "unexpected " + describe(actual.status) + " or wrong length");
    }
  }

  void check_events(Link& link) const {
    for (; !link.connection_events.empty(); link.connection_events.pop_front()) {
      // The far end of a broken connection may see no more than a device closing it.
      if (link.connection_events.front() == DAT_CONNECTION_EVENT_BROKEN && !soft_) {
        next_ending(link.real.connect_evd);
      } else {
        next_event(link.real.connect_evd, link.connection_events.front());
      }
    }
    check_completions(link.real.request_evd, link.requests);
    check_completions(link.real.recv_evd, link.receives);
  }

  static void check_state(const Link& link) {
    DAT_EP_STATE state{};
    DAT_BOOLEAN recv_idle{};
    DAT_BOOLEAN request_idle{};
    must(dat_ep_get_status(link.real.handle, &state, &recv_idle, &request_idle));
    require(state == link.state, "expected " + describe(link.state) + ", got " + describe(state));
    require((recv_idle == DAT_TRUE) == link.posted_receives.empty(), "recv_idle is wrong");
    require(request_idle == DAT_TRUE, "request_idle is wrong");
    for (auto* evd : {link.real.recv_evd, link.real.request_evd, link.real.connect_evd}) {
      DAT_EVENT event{};
      require_code(dat_evd_dequeue(evd, &event), DAT_QUEUE_EMPTY);
    }
  }

  static void check_bytes(const Region& region) {
    static constexpr std::array<std::uint8_t, guard_size> zeros{};
    const std::uint8_t* real = region.real.bytes.data();
    require(std::memcmp(real, region.bytes.data(), region.bytes.size()) == 0, "memory differs");
    require(std::memcmp(real + region.bytes.size(), zeros.data(), guard_size) == 0,
            "bytes landed past the end of a region");
  }

  void check_everything() {
    for (Side& side : sides_) {
      for (Link& link : side.links) check_events(link);
    }
    for (const Side& side : sides_) {
      for (const Link& link : side.links) check_state(link);
      for (const Region& region : side.regions) check_bytes(region);
      // Inboxes are large, and a wrong byte stays there for a good many steps.
      if (!dice_.one_in(4)) continue;
      for (const Region& region : side.inboxes) check_bytes(region);
    }
  }

  Dice dice_;
  std::array<Side, 2> sides_;
  bool soft_;
  bool soft_iwarp_;
  unsigned near_ = 0;
  std::uint64_t cookies_ = 0;
  unsigned transfers_ = 0;
};

class Model : public OnAdapter {};
INSTANTIATE_TEST_SUITE_P(, Model, every_adapter(), adapter_label);

TEST_P(Model, RandomCallsMatchIt) {
  constexpr Rounds steps{.quick = 1500, .quick_guest = 250, .full = 200000, .full_guest = 3000};
  Walk walk(name(), run_seed());
  for (unsigned step = 0; step < steps.count(); ++step) {
    ASSERT_NO_THROW(walk.step()) << "at step " << step;
  }
  std::printf("%u steps made %u transfers\n", steps.count(), walk.transfers());
  EXPECT_GT(walk.transfers(), steps.count() / 20);
}

}  // namespace
}  // namespace faults
