// A whole DAT provider, over Unix packet sockets. doc/porting.md walks through it. Build it with
//
//   flags=$(pkg-config --cflags --libs dapl-provider)
//   c++ -std=c++20 -O2 -shared -fPIC -o libdapl-packet.so packet.cpp $flags

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdio>
#include <dapl/provider/plugin.hpp>
#include <list>
#include <providers/soft/matching.hpp>
#include <providers/soft/transport.hpp>
#include <random>

namespace {

using namespace dapl;

enum class Kind : std::uint8_t {
  // Set-up.
  hello,
  welcome,
  reject,
  // Requests. A send starts as an offer, and its data follows once the peer is ready.
  offer,
  send,
  write,
  read,
  // Answers. That to a read has the data.
  ready,
  done,
  data,
  refusal
};

/// A message is cut into packets, each with the whole message's header and its own offset.
struct Header {
  Kind kind;
  bool solicited;
  std::uint32_t length, offset;
  Key key;
  std::uint64_t address;
  std::uint32_t reads_in, reads_out;  // of the sender of a hello
};

struct Packet {
  Header header;
  std::array<std::byte, 32768> payload;

  Bytes bytes(long size) const { return Bytes(payload).first(size - sizeof header); }
};

/// How much of a message the next packet takes. The tail is never cut, so that it can land last.
std::uint32_t next_piece(const Header& header) {
  constexpr std::uint32_t most = sizeof Packet::payload;
  const std::uint32_t left = header.length - header.offset;
  return left <= most ? left : most - soft::tail_size;
}

bool transmit(const Descriptor& socket, const Header& header, Bytes payload = {}) {
  std::array<iovec, 2> parts{{{const_cast<Header*>(&header), sizeof header},
                              {const_cast<std::byte*>(payload.data()), payload.size()}}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return sendmsg(socket.get(), &message, MSG_NOSIGNAL) >= 0;
}

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

Descriptor open_socket() {
  auto opened = Descriptor::open([] { return socket(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0); });
  if (!opened) throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot open a socket");
  return opened;
}

/// Calls bind or connect with the qualifier's name, which is abstract and so leaves no file.
bool at_qualifier(decltype(connect)* call, const Descriptor& socket, Qualifier qualifier) {
  sockaddr_un name{.sun_family = AF_UNIX};
  std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "dapl-packet-%ju", qualifier);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

/// Consumers copy a qualifier that was picked for them into a 16-bit port.
Qualifier any_port() { return 32768 + std::random_device()() % 32768; }

struct PacketRequest final : Request {
  void reject(Bytes data) noexcept override { transmit(socket, {Kind::reject}, data); }

  Descriptor socket;
};

class PacketListener final : public Listener {
 public:
  PacketListener(Reactor& reactor, ListenerHost& host, std::optional<Qualifier> wanted)
      : reactor_(reactor), host_(host), qualifier_(wanted.value_or(any_port())) {
    for (int tries = wanted ? 1 : 100; !at_qualifier(bind, socket_, qualifier_);
         qualifier_ = any_port()) {
      if (errno == EADDRINUSE && --tries > 0) continue;
      throw Error::from_errno(errno, DAT_RESOURCE_TEP, "cannot listen on %ju", qualifier_);
    }
    listen(socket_.get(), SOMAXCONN);
    watch_.start(socket_.get(), EPOLLIN | EPOLLET);
  }

  Qualifier qualifier() const noexcept override { return qualifier_; }

 private:
  /// A socket whose hello has yet to come.
  struct Caller {
    Caller(PacketListener& listener, Descriptor accepted)
        : socket(std::move(accepted)),
          watch(listener.reactor_, [this, &listener](std::uint32_t) { listener.greet(*this); }) {
      watch.start(socket.get(), EPOLLIN);
    }

    Descriptor socket;
    Watch watch;
  };

  void take_calls() {
    const auto take = [this] { return accept4(socket_.get(), nullptr, nullptr, socket_flags); };
    while (auto accepted = Descriptor::open(take))
      callers_.emplace_back(*this, std::move(accepted));
  }

  void greet(Caller& caller) {
    auto request = std::make_unique<PacketRequest>();
    caller.watch.stop();
    request->socket = std::move(caller.socket);
    callers_.remove_if([&caller](const Caller& each) { return &each == &caller; });
    Packet hello;
    const long size = recv(request->socket.get(), &hello, sizeof hello, 0);
    if (size < long{sizeof(Header)} || hello.header.kind != Kind::hello) return;
    host_.request_arrived(std::move(request),
                          {Address::loopback(), hello.bytes(size), Service::reliable,
                           hello.header.reads_in, hello.header.reads_out});
  }

  Reactor& reactor_;
  ListenerHost& host_;
  Qualifier qualifier_;
  Descriptor socket_ = open_socket();
  Watch watch_{reactor_, [this](std::uint32_t) { take_calls(); }};
  std::list<Caller> callers_;
};

/// Carries out one request at a time, and completes it when the peer has answered. So requests
/// complete in order, fences and disconnects need little work, and no packet ever has to wait.
class PacketConnection final : public soft::Connection {
 public:
  PacketConnection(Reactor& reactor, soft::Keys& keys, ConnectionHost& host,
                   const ConnectionSpec& spec)
      : soft::Connection(keys, spec.zone),
        keys_(keys),
        host_(host),
        hello_{.kind = Kind::hello, .reads_in = spec.reads_in, .reads_out = spec.reads_out},
        watch_(reactor, [this](std::uint32_t) { on_ready(); }) {}

  void connect(const ConnectSpec& spec) override {
    if (!spec.address.is_local())
      return end(Outcome::unreachable, "the address is not this host's");
    socket_ = open_socket();
    if (!at_qualifier(::connect, socket_, spec.qualifier) ||
        !transmit(socket_, hello_, spec.private_data)) {
      return end(Outcome::refused, "nobody listens there");
    }
    watch_.start(socket_.get(), EPOLLIN);
  }

  void accept(Request& request, Bytes private_data) override {
    Descriptor& socket = static_cast<PacketRequest&>(request).socket;
    watch_.start(socket.get(), EPOLLIN);  // First, since only this can throw.
    socket_ = std::move(socket);
    if (!transmit(socket_, {Kind::welcome}, private_data)) {
      return end(Outcome::broken, "the requester has gone");
    }
    connected_ = true;
    host_.established(0, {});
  }

  void post_request(const Work& /*work*/) noexcept override { send_all(); }

  void receive_available() noexcept override {
    if (!offer_) return;
    answer_offer();
    send_all();
  }

  void begin_disconnect() noexcept override {
    disconnecting_ = true;
    receive_available();
  }

 private:
  /// How far the oldest request has come.
  enum class Step { start, offered, sending, sent };

  void on_ready() noexcept {
    for (int share = 16; share > 0 && !ended_ && receive_one();) --share;
    send_all();
  }

  bool receive_one() noexcept {
    Packet packet;
    const long size = recv(socket_.get(), &packet, sizeof packet, 0);
    if (size < 0) return errno == ECONNRESET;  // Reported ahead of packets that are still queued.
    if (size < long{sizeof(Header)}) {
      end(connected_ ? Outcome::disconnected : Outcome::refused, "the peer closed");
      return false;
    }
    handle(packet.header, packet.bytes(size));
    return true;
  }

  void handle(const Header& header, Bytes payload) noexcept {
    if (!connected_) {
      if (header.kind != Kind::welcome) return end(Outcome::peer_rejected, "rejected", payload);
      connected_ = true;
      return host_.established(0, payload);
    }
    const std::uint64_t reach = std::uint64_t{header.offset} + payload.size();
    if (reach > header.length) return end(Outcome::broken, "the peer sent a malformed packet");
    const bool last = reach == header.length;
    const auto place = [&](std::span<const Segment> segments) {
      soft::Cursor cursor(segments);
      cursor.skip(header.offset);
      last ? cursor.write_last(payload) : cursor.write(payload);
    };

    if (header.kind == Kind::offer) {
      offer_ = header.length;
      answer_offer();
    } else if (header.kind == Kind::send) {
      const Work* receive = receive_for(header.length);
      if (receive == nullptr) return end(Outcome::broken, "the peer sent data unasked");
      place(receive->segments());
      if (!last) return;
      host_.complete_receive(DAT_DTO_SUCCESS, {header.length, 0, {}, header.solicited});
      answer_ = {Kind::done};
    } else if (header.kind == Kind::write) {
      const auto target = grant(header, soft::Access::write);
      const Segment whole{reinterpret_cast<std::uintptr_t>(target.data), header.length};
      if (target) place({&whole, 1});
      if (last) answer_ = {Kind::done};
    } else if (header.kind == Kind::read) {
      if (hello_.reads_in == 0) return refuse(DAT_DTO_ERR_REMOTE_RESPONDER, "reads are off");
      answer_ = header;
      answer_->kind = Kind::data;
    } else if (header.kind == Kind::ready && step_ == Step::offered) {
      step_ = Step::sending;
    } else if (header.kind == Kind::done && step_ != Step::start) {
      finish(DAT_DTO_SUCCESS);
    } else if (header.kind == Kind::data && step_ == Step::sent &&
               current().operation == Operation::read && header.length == current().length) {
      if (!keys_.still_registered(current())) return finish(DAT_DTO_ERR_LOCAL_PROTECTION);
      place(current().segments());
      if (last) finish(DAT_DTO_SUCCESS);
    } else {
      end(Outcome::broken, "the peer refused a request");
      if (header.kind == Kind::refusal && step_ != Step::start) {
        finish(static_cast<Status>(header.key));
      }
    }
  }

  /// Null if there is none yet, or if it does not fit, which ends the connection.
  const Work* receive_for(std::uint32_t length) noexcept {
    const auto [match, receive] = soft::match_receive(host_, keys_, length);
    if (match != soft::Match::ready && match != soft::Match::wait) {
      refuse(DAT_DTO_ERR_REMOTE_RESPONDER, "a message did not fit its receive");
    }
    return receive;
  }

  /// A consumer that is disconnecting gives up the first message that has no receive, and all
  /// after.
  void answer_offer() noexcept {
    if (!giving_up_ && receive_for(*offer_) != nullptr) {
      answer_ = {Kind::ready};
    } else if (disconnecting_) {
      giving_up_ = true;
      answer_ = {Kind::done};
    } else {
      return;
    }
    offer_.reset();
  }

  /// Asked again for each packet, because the consumer may free the region between two.
  soft::Keys::Grant grant(const Header& header, soft::Access access) noexcept {
    const auto result = keys_.check(requester(), header.key, header.address, header.length, access);
    if (!result) refuse(DAT_DTO_ERR_REMOTE_ACCESS, soft::describe(result.denial));
    return result;
  }

  void send_all() noexcept {
    blocked_ = false;
    while (!ended_ && (answer_ ? send_answer() : send_request())) {
    }
    if (ended_) return watch_.stop();
    try {
      watch_.start(socket_.get(), EPOLLIN | (blocked_ ? EPOLLOUT : 0U));
    } catch (const Error& error) {
      end(Outcome::broken, error.what());
    }
  }

  bool send_answer() noexcept {
    if (answer_->kind != Kind::data) {
      if (!send(*answer_, {})) return false;
      answer_.reset();
      return true;
    }
    const auto source = grant(*answer_, soft::Access::read);
    const std::uint32_t piece = next_piece(*answer_);
    if (!source || !send(*answer_, {source.data + answer_->offset, piece})) return false;
    if ((answer_->offset += piece) == answer_->length) answer_.reset();
    return true;
  }

  bool send_request() noexcept {
    if (step_ == Step::offered || step_ == Step::sent || host_.requests().empty()) return false;
    const Work& work = current();
    Header header{Kind::read, work.solicited(), work.length,
                  sent_,      work.remote_key,  work.remote_address};
    if (step_ == Step::start && work.operation != Operation::write) {
      const bool reads = work.operation == Operation::read;
      header.kind = reads ? Kind::read : Kind::offer;
      if (send(header, {})) step_ = reads ? Step::sent : Step::offered;
      return false;
    }
    if (!keys_.still_registered(work)) {
      finish(DAT_DTO_ERR_LOCAL_PROTECTION);
      return false;
    }

    header.kind = work.operation == Operation::send ? Kind::send : Kind::write;
    Packet packet;
    const auto piece = std::span(packet.payload).first(next_piece(header));
    soft::Cursor cursor(work.segments());
    cursor.skip(sent_);
    cursor.read(piece);
    if (!send(header, piece)) return false;
    step_ = (sent_ += piece.size()) == work.length ? Step::sent : Step::sending;
    return true;
  }

  /// Any failure but a full socket means that the peer has closed, which receiving will find.
  bool send(const Header& header, Bytes payload) noexcept {
    if (transmit(socket_, header, payload)) return true;
    blocked_ = errno == EAGAIN;
    return false;
  }

  const Work& current() const noexcept { return host_.requests().front(); }

  void finish(Status status) noexcept {
    sent_ = 0;
    step_ = Step::start;
    ended_ |= status != DAT_DTO_SUCCESS;
    host_.complete_request(status);
  }

  void refuse(Status status, const char* cause) noexcept {
    transmit(socket_, {.kind = Kind::refusal, .key = static_cast<Key>(status)});
    end(Outcome::broken, cause);
  }

  void end(Outcome outcome, const char* cause, Bytes reject_data = {}) noexcept {
    ended_ = true;
    host_.ended(outcome, cause, reject_data);
  }

  soft::Keys& keys_;
  ConnectionHost& host_;
  Header hello_;
  Descriptor socket_;
  Watch watch_;  // After the socket, so that it is destroyed first.
  bool connected_ = false, ended_ = false;
  bool disconnecting_ = false, giving_up_ = false;
  bool blocked_ = false;  // the socket is full
  Step step_ = Step::start;
  std::uint32_t sent_ = 0;              // bytes of the oldest request
  std::optional<std::uint32_t> offer_;  // the length of a message that waits for a receive
  std::optional<Header> answer_;        // to the peer's request
};

class PacketTransport final : public soft::Transport {
 public:
  PacketTransport(TransportHost& host, const Instance& /*instance*/) : reactor_(host.reactor()) {}

  Capabilities capabilities() const override {
    Capabilities result = soft::capabilities("packet", "unix", Address::loopback());
    result.atomics = result.immediate_data = result.endpoint_windows = false;
    return result;
  }

  std::unique_ptr<Listener> listen(ListenerHost& host, std::optional<Qualifier> wanted) override {
    return std::make_unique<PacketListener>(reactor_, host, wanted);
  }

  std::unique_ptr<Connection> create_connection(ConnectionHost& host,
                                                const ConnectionSpec& spec) override {
    return std::make_unique<PacketConnection>(reactor_, keys(), host, spec);
  }

 private:
  Reactor& reactor_;
};

}  // namespace

DAPL_PROVIDER(PacketTransport)
