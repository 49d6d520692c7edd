#include "kdapltest/limits.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "kdapltest/endpoint.hpp"

namespace kdapltest {
namespace {

constexpr uint32_t page_size = 4096;
constexpr size_t queue_length = 16;
constexpr int listen_attempts = 256;

/// The IA, PZ and EVD on which the objects under test are created. There are -w such sets.
struct Parents {
  explicit Parents(const std::string& name) : adapter(name), events(adapter, queue_length) {}

  Adapter adapter;
  Events events;
};

/// Address space that costs no memory until a provider pins it.
class Mapping {
 public:
  explicit Mapping(size_t size)
      : size_(size),
        start_(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (start_ == MAP_FAILED) throw Failure("mmap", "", std::strerror(errno));
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(start_, size_); }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(start_), size_};
  }

 private:
  size_t size_;
  void* start_;
};

class LimitTest {
 public:
  LimitTest(const Command& command, Resource resource, const std::stop_token& stop)
      : command_(command), stop_(stop), next_qualifier_(command.qualifier), result_{resource} {
    if (resource == Resource::ia) return;
    while (parents_.size() < command.limits.width) parents_.emplace_back(command.adapter);
  }
  LimitTest(const LimitTest&) = delete;
  LimitTest& operator=(const LimitTest&) = delete;
  ~LimitTest() {
    // A service point must go before the endpoint that it reserves.
    while (!created_.empty()) created_.pop_back();
  }

  LimitResult run() {
    const uint64_t goal =
        result_.resource == Resource::size_lmr ? max_operation_bytes : command_.limits.maximum;
    try {
      while (result_.reached < goal) {
        if (stop_.stop_requested()) throw Stopped();
        result_.reached = create_next();
      }
    } catch (const Failure& failure) {
      const bool ran_out = failure.is(DAT_INSUFFICIENT_RESOURCES) ||
                           failure.is(DAT_CONN_QUAL_UNAVAILABLE) ||
                           failure.is(DAT_CONN_QUAL_IN_USE);
      if (!ran_out) throw;
      result_.limit = failure;
    }
    return result_;
  }

 private:
  Parents& parents() { return parents_[result_.reached % parents_.size()]; }

  uint64_t create_next() {
    switch (result_.resource) {
      case Resource::ia: created_.push_back(open_ia(command_.adapter)); break;
      case Resource::pz: created_.push_back(create_pz(parents().adapter.ia())); break;
      case Resource::evd: created_.push_back(create_evd(parents().adapter, queue_length)); break;
      case Resource::ep: created_.push_back(create_ep(parents().adapter, parents().events)); break;
      case Resource::rsp: reserve_endpoint(); break;
      case Resource::psp: listen_anywhere(); break;
      case Resource::lmr: buffers_.emplace_back(parents().adapter, page_size); break;
      case Resource::rpost: post_receives(); break;
      case Resource::size_lmr: return register_larger();
      case Resource::cno: break;
    }
    return result_.reached + 1;
  }

  void listen_anywhere() {
    DAT_CONN_QUAL any = 0;
    created_.push_back(listen_publicly(parents().adapter, parents().events.evd(), any));
  }

  void reserve_endpoint() {
    created_.push_back(create_ep(parents().adapter, parents().events));
    DAT_EP_HANDLE ep = created_.back().get();
    for (int attempt = 1;; ++attempt) {
      try {
        created_.push_back(
            listen_reserved(parents().adapter, parents().events.evd(), ++next_qualifier_, ep));
        return;
      } catch (const Failure& failure) {
        if (!failure.is(DAT_CONN_QUAL_IN_USE) || attempt == listen_attempts) throw;
      }
    }
  }

  /// One more on the endpoint of each parents.
  void post_receives() {
    for (size_t index = 0; index < parents_.size(); ++index) {
      Parents& each = parents_[index];
      if (result_.reached == 0) {
        const auto most = static_cast<uint32_t>(each.adapter.attributes().max_dto_per_ep);
        buffers_.emplace_back(each.adapter, page_size);
        endpoints_.emplace_back(each.adapter, each.events,
                                EndpointSizes{.receives = std::min(command_.limits.maximum, most)});
      }
      endpoints_[index].post_receive(buffers_[index]);
    }
  }

  uint64_t register_larger() {
    const uint64_t size = result_.reached == 0 ? page_size : result_.reached * 2;
    const Mapping mapping(size);
    register_memory(parents_.front().adapter, mapping.bytes());
    return size;
  }

  const Command& command_;
  const std::stop_token& stop_;
  DAT_CONN_QUAL next_qualifier_;
  LimitResult result_;
  std::deque<Parents> parents_;
  std::deque<Buffer> buffers_;
  std::deque<Endpoint> endpoints_;
  std::vector<Handle> created_;
};

}  // namespace

LimitResult find_limit(const Command& command, Resource resource, const std::stop_token& stop) {
  if (resource == Resource::cno) return {resource};
  return LimitTest(command, resource, stop).run();
}

}  // namespace kdapltest
