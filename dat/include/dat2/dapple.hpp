// DAT 2.0 in C++20: owning handles, spans, std::chrono time-outs, typed events and exceptions.
// Each function makes the DAT call that it is named after; dapple.hpp(3) describes the layer.
//
// Include <dat2/kdat.h> first for kDAPL.
#ifndef DAPPLE_HPP
#define DAPPLE_HPP

#if __cplusplus < 202002L
#error "<dat2/dapple.hpp> needs C++20: compile with -std=c++20"
#endif

#include <dat2/dapple.h>

#if DAT_VERSION_MAJOR < 2
#error "<dat2/dapple.hpp> needs uDAPL 2.0 or kDAPL"
#endif

#include <dat2/dat_ib_extensions.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace dapple {
// The modules of one process may use different APIs, so their inline functions must not merge.
#ifdef DAPPLE_KDAPL
inline namespace kdapl {
#else
inline namespace udapl {
#endif

// ---- Errors ----

/// A call that failed, or an event that was not the one expected.
class Error : public std::runtime_error {
 public:
  Error(DAT_RETURN code, const std::string& step, const std::string& cause)
      : runtime_error(step + ": " + cause), code_(code), step_length_(step.size()) {}

  /// What the call returned. For an event it is DAT_ABORT.
  [[nodiscard]] DAT_RETURN code() const noexcept { return code_; }
  [[nodiscard]] DAT_RETURN_TYPE type() const noexcept {
    return static_cast<DAT_RETURN_TYPE>(DAT_GET_TYPE(code_));
  }
  /// what(), without the name of the step that failed.
  [[nodiscard]] const char* cause() const noexcept { return what() + step_length_ + 2; }

 private:
  DAT_RETURN code_;
  std::size_t step_length_;
};

namespace detail {

/// Another maker's provider leaves no sentence.
inline std::string last_failure_or(const std::string& otherwise) {
  const char* const sentence = dapple_last_failure();
  return *sentence != '\0' ? sentence : otherwise;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_failure(DAT_RETURN code,
                                                                 const char* call) {
  const char* type = "an unknown code";
  const char* subtype = "";
  const std::string sentence = dapple_last_failure();
  dat_strerror(code, &type, &subtype);
  const std::string names = type + std::string(*subtype != '\0' ? " " : "") + subtype;
  throw Error(code, call, sentence.empty() ? names : sentence);
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_error(DAT_RETURN_TYPE type,
                                                               const char* step,
                                                               const std::string& cause) {
  throw Error(DAT_CLASS_ERROR | type, step, cause);
}

}  // namespace detail

/// Throws Error unless a DAT call succeeded.
inline void check(DAT_RETURN code, const char* call) {
  if (code != DAT_SUCCESS) [[unlikely]] {
    detail::throw_failure(code, call);
  }
}

// ---- Arguments ----

/// Any std::chrono duration up to DAT's limit of 71 minutes, or `forever`.
class Timeout {
 public:
  constexpr Timeout() = default;
  template <class Rep, class Period>
  Timeout(std::chrono::duration<Rep, Period> span) {
    const double exact = std::chrono::duration<double, std::micro>(span).count();
    if (!(exact <= DAT_TIMEOUT_INFINITE - 1)) {
      detail::throw_error(DAT_INVALID_PARAMETER, "time-out",
                          "DAT's limit is 71 minutes; use dapple::forever for none");
    }
    const auto rounded_up = std::chrono::ceil<std::chrono::microseconds>(std::max(span, {}));
    microseconds_ = static_cast<DAT_TIMEOUT>(rounded_up.count());
  }

  [[nodiscard]] constexpr DAT_TIMEOUT microseconds() const noexcept { return microseconds_; }

 private:
  DAT_TIMEOUT microseconds_ = DAT_TIMEOUT_INFINITE;
};

inline constexpr Timeout forever;

/// The consumer's number or pointer, which comes back in the completion.
struct Cookie {
  Cookie() = default;
  Cookie(std::integral auto number) noexcept : value{.as_64 = static_cast<DAT_UINT64>(number)} {}
  template <class T>
  Cookie(T* pointer) noexcept : Cookie(reinterpret_cast<std::uintptr_t>(pointer)) {}

  DAT_DTO_COOKIE value{.as_64 = 0};
};

using ConstBytes = std::span<const std::byte>;

/// The bytes of a span, array, vector or string, or else of one plain object.
template <class T>
ConstBytes bytes_of(const T& memory) noexcept {
  if constexpr (std::ranges::contiguous_range<const T>) {
    return std::as_bytes(std::span(memory));
  } else {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
    return {reinterpret_cast<const std::byte*>(std::addressof(memory)), sizeof memory};
  }
}

/// The local memory of one operation: no segment, one, or an array of them.
class Segments {
 public:
  Segments() = default;
  Segments(const DAT_LMR_TRIPLET& one) noexcept : first_(&one), count_(1) {}
  template <std::convertible_to<std::span<const DAT_LMR_TRIPLET>> Array>
  Segments(const Array& many) noexcept
      : first_(std::data(many)), count_(static_cast<DAT_COUNT>(std::size(many))) {}

  /// The calls' parameter is not const, but no provider changes the array.
  [[nodiscard]] DAT_LMR_TRIPLET* data() const noexcept {
    return const_cast<DAT_LMR_TRIPLET*>(first_);
  }
  [[nodiscard]] DAT_COUNT count() const noexcept { return count_; }

 private:
  const DAT_LMR_TRIPLET* first_ = nullptr;
  DAT_COUNT count_ = 0;
};

/// A copy of an IPv4 or IPv6 address.
class Address {
 public:
  Address() = default;
  explicit Address(const sockaddr& address) noexcept {
    const bool is_ipv6 = address.sa_family == AF_INET6;
    std::memcpy(&storage_, &address, is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
  }

  /// Looks up a host's name or number.
  static Address resolve(const std::string& host, int family) {
    addrinfo hints{};
    hints.ai_family = family;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
      detail::throw_error(DAT_INVALID_ADDRESS, host.c_str(), gai_strerror(error));
    }
    const Address address(*found->ai_addr);
    freeaddrinfo(found);
    return address;
  }

  [[nodiscard]] int family() const noexcept { return storage_.sin6_family; }
  [[nodiscard]] DAT_IA_ADDRESS_PTR get() const noexcept {
    return reinterpret_cast<sockaddr*>(const_cast<sockaddr_in6*>(&storage_));
  }

 private:
  sockaddr_in6 storage_{};
};

namespace detail {

inline DAT_COUNT size_of(ConstBytes private_data) noexcept {
  return static_cast<DAT_COUNT>(std::min<std::size_t>(private_data.size(), INT32_MAX));
}

inline DAT_PVOID data_of(ConstBytes bytes) noexcept { return const_cast<std::byte*>(bytes.data()); }

inline ConstBytes bytes_at(const void* data, DAT_COUNT size) noexcept {
  return {static_cast<const std::byte*>(data), static_cast<std::size_t>(size)};
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_too_long() {
  throw_error(DAT_LENGTH_ERROR, "segment", "it must be shorter than 4 GiB");
}

inline DAT_SEG_LENGTH segment_length(ConstBytes bytes) {
  if (bytes.size() > UINT32_MAX) [[unlikely]] {
    throw_too_long();
  }
  return static_cast<DAT_SEG_LENGTH>(bytes.size());
}

/// The memory of a region is usually released next, so this outlasts a peer's running copy.
template <DAT_RETURN (*free)(DAT_HANDLE)>
DAT_RETURN free_when_idle(DAT_HANDLE handle) {
  DAT_RETURN code = DAT_SUCCESS;
  while (DAT_GET_TYPE(code = free(handle)) == DAT_INVALID_STATE) usleep(1000);
  return code;
}

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace detail

// ---- Ownership ----

/// Owns one DAT object, or none. The object is freed once its owner is gone and so is every object
/// that uses it, so owners may be destroyed in any order.
class Handle {
 public:
  using Free = DAT_RETURN (*)(DAT_HANDLE);

  Handle() = default;
  /// Takes over an object that a C call made, and keeps what it uses alive.
  template <std::derived_from<Handle>... Used>
  Handle(DAT_HANDLE handle, Free free, const Used&... used)
      : handle_(handle), node_(std::make_shared<Node>(handle, free)) {
    node_->uses = {static_cast<const Handle&>(used).node_...};
  }
  Handle(Handle&& other) noexcept
      : handle_(std::exchange(other.handle_, nullptr)), node_(std::move(other.node_)) {}
  Handle& operator=(Handle&& other) noexcept {
    handle_ = std::exchange(other.handle_, nullptr);
    node_ = std::move(other.node_);
    return *this;
  }

  /// For the C calls. It is DAT_HANDLE_NULL if there is no object.
  [[nodiscard]] DAT_HANDLE get() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != DAT_HANDLE_NULL; }
  void reset() noexcept { *this = {}; }

 protected:
  /// Calls `create` with the place for a new handle, and takes that over.
  template <class... Used>
  void make(const char* call, Free free, auto create, const Used&... used) {
    DAT_HANDLE handle = DAT_HANDLE_NULL;
    check(create(&handle), call);
    *this = Handle(handle, free, used...);
  }

  /// Replaces the one use that can change: the CNO of an EVD, or the LMR of an RMR.
  void use(const Handle& other) const noexcept { node_->uses.back() = other.node_; }

  template <class Parameters, class Mask>
  Parameters query_with(DAT_RETURN (*query)(DAT_HANDLE, Mask, Parameters*),
                        std::type_identity_t<Mask> all, const char* call) const {
    Parameters parameters{};
    check(query(handle_, all, &parameters), call);
    return parameters;
  }

 private:
  struct Node {
    Node(DAT_HANDLE object, Free how) noexcept : handle(object), free(how) {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;
    ~Node() { free(handle); }

    DAT_HANDLE handle;
    Free free;
    std::array<std::shared_ptr<Node>, 6> uses;
  };

  DAT_HANDLE handle_ = DAT_HANDLE_NULL;
  std::shared_ptr<Node> node_;
};

// ---- Events ----

class Endpoint;

/// The end of a send, a receive or an RDMA operation.
struct Completion : DAT_DTO_COMPLETION_EVENT_DATA {
  [[nodiscard]] bool succeeded() const noexcept { return status == DAT_DTO_SUCCESS; }
  [[nodiscard]] std::uint64_t number() const noexcept { return user_cookie.as_64; }
  template <class T>
  [[nodiscard]] T* pointer() const noexcept {
    return reinterpret_cast<T*>(static_cast<std::uintptr_t>(user_cookie.as_64));
  }
};

struct BindCompletion : DAT_RMR_BIND_COMPLETION_EVENT_DATA {
  [[nodiscard]] bool succeeded() const noexcept { return status == DAT_DTO_SUCCESS; }
};

/// A peer that asks to connect. It waits until it is accepted or rejected, or times out.
struct ConnectionRequest : DAT_CR_ARRIVAL_EVENT_DATA {
  [[nodiscard]] DAT_CR_PARAM query() const {
    DAT_CR_PARAM parameters{};
    check(dat_cr_query(cr_handle, DAT_CR_FIELD_ALL, &parameters), "dat_cr_query");
    return parameters;
  }
  /// Valid until the request is answered.
  [[nodiscard]] ConstBytes data() const {
    const DAT_CR_PARAM parameters = query();
    return detail::bytes_at(parameters.private_data, parameters.private_data_size);
  }
  void accept(const Endpoint& endpoint, ConstBytes private_data = {}) const;
  void reject(ConstBytes private_data = {}) const {
    check(dat_cr_reject(cr_handle, detail::size_of(private_data), detail::data_of(private_data)),
          "dat_cr_reject");
  }
};

/// A connection is up, or it or the attempt at one is over.
struct ConnectionEvent : DAT_CONNECTION_EVENT_DATA {
  [[nodiscard]] bool established() const noexcept {
    return number == DAT_CONNECTION_EVENT_ESTABLISHED;
  }
  /// Valid until the endpoint is reset or freed.
  [[nodiscard]] ConstBytes data() const noexcept {
    return detail::bytes_at(private_data, private_data_size);
  }

  DAT_EVENT_NUMBER number;
};

struct AsyncEvent : DAT_ASYNCH_ERROR_EVENT_DATA {
  DAT_EVENT_NUMBER number;
};

struct SoftwareEvent : DAT_SOFTWARE_EVENT_DATA {};

struct Event : DAT_EVENT {
  // NOLINTNEXTLINE(modernize-use-equals-default): that would zero what a dequeue is about to fill.
  Event() noexcept {}
  explicit Event(const DAT_EVENT& event) noexcept : DAT_EVENT(event) {}

  /// Calls the handler that takes the event's kind. One that takes `const auto&` gets the rest,
  /// which include, as an Event, any that has none of those kinds.
  template <class... Handlers>
  decltype(auto) visit(Handlers... handlers) const {
    detail::Overloaded handle{std::move(handlers)...};
    const int number = event_number;
    const DAT_EVENT_DATA& data = event_data;
    if (number == DAT_DTO_COMPLETION_EVENT || number == DAT_IB_DTO_EVENT) [[likely]] {
      return handle(Completion{data.dto_completion_event_data});
    }
    if (number == DAT_RMR_BIND_COMPLETION_EVENT) {
      return handle(BindCompletion{data.rmr_completion_event_data});
    }
    if (number == DAT_CONNECTION_REQUEST_EVENT) {
      return handle(ConnectionRequest{data.cr_arrival_event_data});
    }
    if (number >= DAT_CONNECTION_EVENT_ESTABLISHED && number <= DAT_CONNECTION_EVENT_UNREACHABLE) {
      return handle(ConnectionEvent{data.connect_event_data, event_number});
    }
    if (number >= DAT_ASYNC_ERROR_EVD_OVERFLOW && number <= DAT_HA_UP_TO_MULTI_PATH) {
      return handle(AsyncEvent{data.asynch_error_event_data, event_number});
    }
    if (number == DAT_SOFTWARE_EVENT) return handle(SoftwareEvent{data.software_event_data});
    return handle(*this);
  }

  /// The event as one of the six types above, if it is of that kind.
  template <class Kind>
  [[nodiscard]] std::optional<Kind> as() const noexcept {
    return visit([](const Kind& event) { return std::optional(event); },
                 [](const auto&) { return std::optional<Kind>(); });
  }

  /// Throws Error unless the event is of this kind and, if it is a completion, a success.
  template <class Kind>
  [[gnu::always_inline]] Kind expect() const {
    const Kind event = visit([](const Kind& wanted) { return wanted; },
                             [this](const auto&) -> Kind { throw_unexpected(); });
    if constexpr (requires { event.succeeded(); }) {
      if (!event.succeeded()) [[unlikely]] {
        throw_failed(event.status);
      }
    }
    return event;
  }

  /// Throws Error unless it is the connection event with this number.
  ConnectionEvent expect(DAT_EVENT_NUMBER number) const {
    if (event_number != number) throw_unexpected();
    return expect<ConnectionEvent>();
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void throw_failed(int status) {
    detail::throw_error(DAT_ABORT, "transfer",
                        detail::last_failure_or("it ended with status " + std::to_string(status)));
  }

  [[noreturn, gnu::cold, gnu::noinline]] void throw_unexpected() const {
    const std::string stray = "event " + std::to_string(event_number) + " was not expected";
    const auto connection = as<ConnectionEvent>();
    if (!connection || connection->established()) detail::throw_error(DAT_ABORT, "EVD", stray);
    // An orderly end is no failure, so the thread's last one would be about something else.
    const bool orderly = event_number == DAT_CONNECTION_EVENT_DISCONNECTED;
    detail::throw_error(DAT_ABORT, "connection",
                        orderly ? "it was disconnected" : detail::last_failure_or(stray));
  }
};

// ---- Objects ----

class Ia;

#ifndef DAPPLE_KDAPL
/// A consumer notification object: one place to wait for several EVDs.
class Cno : public Handle {
 public:
  Cno() = default;
  explicit Cno(const Ia& ia);
  /// One for poll or epoll.
  static Cno with_descriptor(const Ia& ia);

  /// Readable while the CNO is triggered. It is -1 unless it came from with_descriptor().
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  /// Clears the trigger, by dat_cno_trigger. Empty every EVD afterwards.
  void clear() const {
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    check(dat_cno_trigger(get(), &evd), "dat_cno_trigger");
  }
  /// An EVD that triggered it, or DAT_HANDLE_NULL after the time-out.
  DAT_EVD_HANDLE wait(Timeout timeout = forever) const {
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_cno_wait(get(), timeout.microseconds(), &evd);
    if (DAT_GET_TYPE(code) == DAT_QUEUE_EMPTY) return DAT_HANDLE_NULL;
    check(code, "dat_cno_wait");
    return evd;
  }

 private:
  int descriptor_ = -1;
};
#endif

/// An event dispatcher: a queue of events.
class Evd : public Handle {
 public:
  Evd() = default;
  Evd(const Ia& ia, DAT_COUNT length, DAT_EVD_FLAGS flags);

  /// Never blocks.
  [[nodiscard]] std::optional<Event> dequeue() const {
    std::optional<Event> event(std::in_place);
    const DAT_RETURN code = dat_evd_dequeue(get(), &*event);
    if (code != DAT_SUCCESS) {
      if (DAT_GET_TYPE(code) != DAT_QUEUE_EMPTY) detail::throw_failure(code, "dat_evd_dequeue");
      event.reset();
    }
    return event;
  }

  /// Returns false if the EVD is full.
  [[nodiscard]] bool post_software_event(void* pointer) const {
    DAT_EVENT event{};
    event.event_number = DAT_SOFTWARE_EVENT;
    event.event_data.software_event_data.pointer = pointer;
    const DAT_RETURN code = dat_evd_post_se(get(), &event);
    if (DAT_GET_TYPE(code) == DAT_QUEUE_FULL) return false;
    check(code, "dat_evd_post_se");
    return true;
  }

  [[nodiscard]] DAT_EVD_PARAM query() const {
    return query_with(dat_evd_query, DAT_EVD_FIELD_ALL, "dat_evd_query");
  }

#ifdef DAPPLE_KDAPL
  /// Calls `handler(const Event&)` for each event, one at a time, starting with those queued.
  /// The handler must not throw, and must live until stop_upcalls() or the end of the EVD.
  template <class Handler>
  void start_upcalls(Handler& handler) const {
    const DAT_UPCALL_OBJECT upcall{
        &handler, [](DAT_PVOID instance, const DAT_EVENT* event, DAT_BOOLEAN) noexcept {
          (*static_cast<Handler*>(instance))(Event(*event));
        }};
    check(dat_evd_modify_upcall(get(), DAT_UPCALL_SINGLE_INSTANCE, &upcall, DAT_UPCALL_INVOC_ANY),
          "dat_evd_modify_upcall");
  }
  /// Returns once no upcall is running or will start. An upcall cannot call it.
  void stop_upcalls() const noexcept {
    dat_evd_modify_upcall(get(), DAT_UPCALL_TEARDOWN, DAT_UPCALL_SAME, DAT_UPCALL_INVOC_NEW);
  }
#else
  /// Makes the EVD trigger this CNO, or with an empty one, none.
  void attach(const Cno& cno) const {
    check(dat_evd_modify_cno(get(), cno.get()), "dat_evd_modify_cno");
    use(cno);
  }

  /// Gives nothing after the time-out.
  [[nodiscard]] std::optional<Event> wait(Timeout timeout = forever,
                                          DAT_COUNT threshold = 1) const {
    std::optional<Event> event(std::in_place);
    DAT_COUNT more = 0;
    const DAT_RETURN code = dat_evd_wait(get(), timeout.microseconds(), threshold, &*event, &more);
    if (code != DAT_SUCCESS) {
      if (DAT_GET_TYPE(code) != DAT_TIMEOUT_EXPIRED) detail::throw_failure(code, "dat_evd_wait");
      event.reset();
    }
    return event;
  }

  /// Waits, and then does as Event::expect. A time-out throws too.
  template <class Kind>
  Kind expect(Timeout timeout = forever) const {
    return next(timeout).expect<Kind>();
  }
  ConnectionEvent expect(DAT_EVENT_NUMBER number, Timeout timeout = forever) const {
    return next(timeout).expect(number);
  }
#endif

 private:
  friend class Ia;
  explicit Evd(Handle handle) noexcept : Handle(std::move(handle)) {}

#ifndef DAPPLE_KDAPL
  [[nodiscard]] Event next(Timeout timeout) const {
    const std::optional<Event> event = wait(timeout);
    if (!event) detail::throw_error(DAT_TIMEOUT_EXPIRED, "dat_evd_wait", "timed out");
    return *event;
  }
#endif
};

/// An open interface adapter.
class Ia : public Handle {
 public:
  Ia() = default;
  explicit Ia(const std::string& name, DAT_COUNT async_evd_length = 64) {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    check(dat_ia_open(name.c_str(), async_evd_length, &async, &ia), "dat_ia_open");
    *this = adopt(ia, async);
  }
  /// Takes over what dat_ia_open gave.
  static Ia adopt(DAT_IA_HANDLE handle, DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL) {
    Ia ia;
    static_cast<Handle&>(ia) = Handle(handle, close);
    if (async_evd != DAT_HANDLE_NULL) ia.async_evd_ = Evd(Handle(async_evd, detach, ia));
    return ia;
  }
  void reset() noexcept { *this = {}; }

  [[nodiscard]] const Evd& async_evd() const noexcept { return async_evd_; }
  [[nodiscard]] DAT_IA_ATTR attributes() const {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_ATTR result{};
    check(dat_ia_query(get(), &async, DAT_IA_FIELD_ALL, &result, 0, nullptr), "dat_ia_query");
    return result;
  }
  [[nodiscard]] DAT_PROVIDER_ATTR provider_attributes() const {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_PROVIDER_ATTR result{};
    check(dat_ia_query(get(), &async, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &result), "dat_ia_query");
    return result;
  }
  /// Where peers reach this IA.
  [[nodiscard]] Address address() const { return Address(*attributes().ia_address_ptr); }
  /// A host's address, in the family of this IA's own.
  [[nodiscard]] Address resolve(const std::string& host) const {
    return Address::resolve(host, address().family());
  }

 private:
  static DAT_RETURN close(DAT_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }
  /// The async EVD ends with its IA, so it only lets go of what it calls or triggers.
  static DAT_RETURN detach(DAT_HANDLE evd) {
#ifdef DAPPLE_KDAPL
    return dat_evd_modify_upcall(evd, DAT_UPCALL_TEARDOWN, DAT_UPCALL_SAME, DAT_UPCALL_INVOC_NEW);
#else
    return dat_evd_modify_cno(evd, DAT_HANDLE_NULL);
#endif
  }

  Evd async_evd_;
};

/// A protection zone: endpoints, and the memory that they may use.
class Pz : public Handle {
 public:
  Pz() = default;
  explicit Pz(const Ia& ia) : ia_(ia.get()) {
    const auto create = [&](DAT_HANDLE* pz) { return dat_pz_create(ia_, pz); };
    make("dat_pz_create", dat_pz_free, create, ia);
  }

  [[nodiscard]] DAT_IA_HANDLE ia() const noexcept { return ia_; }

 private:
  DAT_IA_HANDLE ia_ = DAT_HANDLE_NULL;
};

inline constexpr DAT_MEM_PRIV_FLAGS local_access =
    DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;

/// A local memory region. The memory stays the caller's, and must outlive it.
class Lmr : public Handle {
 public:
  Lmr() = default;
  Lmr(const Pz& pz, const auto& memory, DAT_MEM_PRIV_FLAGS privileges = local_access) {
    const ConstBytes bytes = bytes_of(memory);
    const auto create = [&](DAT_HANDLE* lmr) {
      const DAT_REGION_DESCRIPTION region{.for_va = detail::data_of(bytes)};
      DAT_VLEN length = 0;
      DAT_VADDR address = 0;
#ifdef DAPPLE_KDAPL
      return dat_lmr_kcreate(pz.ia(), DAT_MEM_TYPE_VIRTUAL, region, bytes.size(), pz.get(),
                             privileges, DAT_VA_TYPE_VA, DAT_MEM_OPTIMIZE_DONT_CARE, lmr,
                             &local_key_, &remote_key_, &length, &address);
#else
      return dat_lmr_create(pz.ia(), DAT_MEM_TYPE_VIRTUAL, region, bytes.size(), pz.get(),
                            privileges, DAT_VA_TYPE_VA, lmr, &local_key_, &remote_key_, &length,
                            &address);
#endif
    };
    make("dat_lmr_create", detail::free_when_idle<dat_lmr_free>, create, pz);
  }

  /// Names a part of the region for a post.
  [[nodiscard]] DAT_LMR_TRIPLET segment(const auto& part) const {
    const ConstBytes bytes = bytes_of(part);
    return {reinterpret_cast<std::uintptr_t>(bytes.data()), detail::segment_length(bytes),
            local_key_};
  }
  /// Names a part of it for a peer's RDMA.
  [[nodiscard]] DAT_RMR_TRIPLET remote(const auto& part) const {
    const DAT_LMR_TRIPLET local = segment(part);
    return {local.virtual_address, local.segment_length, remote_key_};
  }

 private:
  DAT_LMR_CONTEXT local_key_ = 0;
  DAT_RMR_CONTEXT remote_key_ = 0;
};

/// A shared receive queue.
class Srq : public Handle {
 public:
  Srq() = default;
  Srq(const Pz& pz, DAT_COUNT depth, DAT_COUNT segments = 1) {
    DAT_SRQ_ATTR attributes{depth, segments, DAT_SRQ_LW_DEFAULT};
    const auto create = [&](DAT_HANDLE* srq) {
      return dat_srq_create(pz.ia(), pz.get(), &attributes, srq);
    };
    make("dat_srq_create", dat_srq_free, create, pz);
  }

  void post_recv(Segments to, Cookie cookie = {}) const {
    check(dat_srq_post_recv(get(), to.count(), to.data(), cookie.value), "dat_srq_post_recv");
  }
  void set_low_watermark(DAT_COUNT mark) const {
    check(dat_srq_set_lw(get(), mark), "dat_srq_set_lw");
  }
  [[nodiscard]] DAT_SRQ_PARAM query() const {
    return query_with(dat_srq_query, DAT_SRQ_FIELD_ALL, "dat_srq_query");
  }
};

/// One end of a connection. Null attributes give the defaults.
class Endpoint : public Handle {
 public:
  using Flags = DAT_COMPLETION_FLAGS;

  Endpoint() = default;
  Endpoint(const Pz& pz, const Evd& receives, const Evd& requests, const Evd& connections,
           const DAT_EP_ATTR* attributes = nullptr) {
    const auto create = [&](DAT_HANDLE* ep) {
      return dat_ep_create(pz.ia(), pz.get(), receives.get(), requests.get(), connections.get(),
                           attributes, ep);
    };
    make("dat_ep_create", dat_ep_free, create, pz, receives, requests, connections);
  }
  Endpoint(const Pz& pz, const Evd& receives, const Evd& requests, const Evd& connections,
           const Srq& srq, const DAT_EP_ATTR* attributes = nullptr) {
    const auto create = [&](DAT_HANDLE* ep) {
      return dat_ep_create_with_srq(pz.ia(), pz.get(), receives.get(), requests.get(),
                                    connections.get(), srq.get(), attributes, ep);
    };
    make("dat_ep_create_with_srq", dat_ep_free, create, pz, receives, requests, connections, srq);
  }

  void connect(const Address& address, DAT_CONN_QUAL qualifier, Timeout timeout,
               ConstBytes private_data = {}) const {
    check(dat_ep_connect(get(), address.get(), qualifier, timeout.microseconds(),
                         detail::size_of(private_data), detail::data_of(private_data),
                         DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
          "dat_ep_connect");
  }
  void disconnect(DAT_CLOSE_FLAGS flags = DAT_CLOSE_GRACEFUL_FLAG) const {
    check(dat_ep_disconnect(get(), flags), "dat_ep_disconnect");
  }

  void post_recv(Segments to, Cookie cookie = {}, Flags flags = {}) const {
    check(dat_ep_post_recv(get(), to.count(), to.data(), cookie.value, flags), "dat_ep_post_recv");
  }
  void post_send(Segments from, Cookie cookie = {}, Flags flags = {}) const {
    check(dat_ep_post_send(get(), from.count(), from.data(), cookie.value, flags),
          "dat_ep_post_send");
  }
  void post_rdma_write(Segments from, const DAT_RMR_TRIPLET& to, Cookie cookie = {},
                       Flags flags = {}) const {
    check(dat_ep_post_rdma_write(get(), from.count(), from.data(), cookie.value, &to, flags),
          "dat_ep_post_rdma_write");
  }
  void post_rdma_read(Segments to, const DAT_RMR_TRIPLET& from, Cookie cookie = {},
                      Flags flags = {}) const {
    check(dat_ep_post_rdma_read(get(), to.count(), to.data(), cookie.value, &from, flags),
          "dat_ep_post_rdma_read");
  }

  [[nodiscard]] DAT_EP_PARAM query() const {
    return query_with(dat_ep_query, DAT_EP_FIELD_ALL, "dat_ep_query");
  }
  /// Changes the attributes, before connecting. Start from those of query().
  void modify(const DAT_EP_ATTR& attributes) const {
    DAT_EP_PARAM parameters{};
    parameters.ep_attr = attributes;
    check(dat_ep_modify(get(), DAT_EP_FIELD_EP_ATTR_ALL, &parameters), "dat_ep_modify");
  }
  /// "shm", "tcp" or "verbs", once it has been connected.
  [[nodiscard]] const char* transport() const {
    const char* name = nullptr;
    check(dapple_ep_transport(get(), &name), "dapple_ep_transport");
    return name;
  }
};

/// A remote memory region: a window on an LMR, with a key of its own.
class Rmr : public Handle {
 public:
  Rmr() = default;
  explicit Rmr(const Pz& pz) {
    const auto create = [&](DAT_HANDLE* rmr) { return dat_rmr_create(pz.get(), rmr); };
    make("dat_rmr_create", detail::free_when_idle<dat_rmr_free>, create, pz);
  }

  /// Posts the bind to `endpoint`, and gives what a peer needs. An empty part unbinds.
  DAT_RMR_TRIPLET bind(const Endpoint& endpoint, const Lmr& lmr, const auto& part,
                       DAT_MEM_PRIV_FLAGS privileges, Cookie cookie = {},
                       DAT_COMPLETION_FLAGS flags = {}) const {
    const DAT_LMR_TRIPLET range = lmr.segment(part);
    DAT_RMR_CONTEXT key = 0;
    check(dat_rmr_bind(get(), lmr.get(), &range, privileges, DAT_VA_TYPE_VA, endpoint.get(),
                       cookie.value, flags, &key),
          "dat_rmr_bind");
    range.segment_length != 0 ? use(lmr) : use({});
    return {range.virtual_address, range.segment_length, key};
  }
};

/// A public service point: a listener, whose requests come to an EVD.
class Psp : public Handle {
 public:
  Psp() = default;
  /// With qualifier 0 it takes a free one.
  Psp(const Ia& ia, const Evd& requests, DAT_CONN_QUAL qualifier = 0) : qualifier_(qualifier) {
    const auto create = [&](DAT_HANDLE* psp) {
      constexpr DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG;
      return qualifier == 0 ? dat_psp_create_any(ia.get(), &qualifier_, requests.get(), flags, psp)
                            : dat_psp_create(ia.get(), qualifier, requests.get(), flags, psp);
    };
    make("dat_psp_create", dat_psp_free, create, requests);
  }

  [[nodiscard]] DAT_CONN_QUAL qualifier() const noexcept { return qualifier_; }

 private:
  DAT_CONN_QUAL qualifier_ = 0;
};

// ---- Members that need a class which follows their own ----

inline void ConnectionRequest::accept(const Endpoint& endpoint, ConstBytes private_data) const {
  check(dat_cr_accept(cr_handle, endpoint.get(), detail::size_of(private_data),
                      detail::data_of(private_data)),
        "dat_cr_accept");
}

inline Evd::Evd(const Ia& ia, DAT_COUNT length, DAT_EVD_FLAGS flags) {
  const auto create = [&](DAT_HANDLE* evd) {
#ifdef DAPPLE_KDAPL
    const DAT_UPCALL_OBJECT none{};
    return dat_evd_kcreate(ia.get(), length, DAT_UPCALL_DISABLE, &none, flags, evd);
#else
    return dat_evd_create(ia.get(), length, DAT_HANDLE_NULL, flags, evd);
#endif
  };
  make("dat_evd_create", dat_evd_free, create, ia);
}

#ifndef DAPPLE_KDAPL
inline Cno::Cno(const Ia& ia) {
  const auto create = [&](DAT_HANDLE* cno) {
    return dat_cno_create(ia.get(), DAT_OS_WAIT_PROXY_AGENT_NULL, cno);
  };
  make("dat_cno_create", dat_cno_free, create, ia);
}

inline Cno Cno::with_descriptor(const Ia& ia) {
  Cno result;
  const auto create = [&](DAT_HANDLE* cno) {
    return dat_cno_fd_create(ia.get(), &result.descriptor_, cno);
  };
  result.make("dat_cno_fd_create", dat_cno_free, create, ia);
  return result;
}
#endif

}  // namespace udapl or kdapl
}  // namespace dapple

#endif
