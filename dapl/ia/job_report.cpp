#include "dapl/ia/job_report.hpp"

#include <unistd.h>

#include <sstream>
#include <thread>

#include "dapl/endpoint/endpoint.hpp"
#include "dapl/endpoint/service_point.hpp"
#include "dat/base/job_protocol.hpp"
#include "dat/base/names.hpp"

namespace dapl {
namespace {

/// The progress thread has other work, so it waits no longer for a lock, or for a slow reader.
constexpr std::chrono::milliseconds reporters_patience{200};

const char* awaited_by(const Endpoint& endpoint) noexcept {
  const Connection* connection = endpoint.connector().connection();
  if (connection == nullptr) return "nothing";
  if (!endpoint.is_connected()) return "handshake";
  switch (connection->obstacle()) {
    case Obstacle::receive: return "receive";
    case Obstacle::credit: return "credit";
    case Obstacle::peer_host: return "peer-host";
    case Obstacle::none: break;
  }
  const bool awaits_peer =
      endpoint.outstanding_requests() != 0 || endpoint.state() == states::draining;
  return awaits_peer ? "peer" : "nothing";
}

void describe_endpoint(std::ostream& out, Endpoint& endpoint) {
  Connector& connector = endpoint.connector();
  const OperationVolumes& done = endpoint.completed().succeeded;
  const Volume requests = done.total(), posted_receives = done[Operation::receive];
  const Volume arrived = endpoint.completed().arrived.total();
  const Srq* srq = endpoint.links().srq.get();
  out << "ep\thandle=" << endpoint.handle() << "\tstate=" << dat::name_of(endpoint.state())
      << "\twaits_for=" << awaited_by(endpoint)
      << "\trequests_done=" << requests.operations - posted_receives.operations
      << "\trequest_bytes=" << requests.bytes - posted_receives.bytes
      << "\treceives_done=" << arrived.operations << "\treceive_bytes=" << arrived.bytes
      << "\trequests=" << endpoint.outstanding_requests()
      << "\tmax_requests=" << endpoint.attributes()->max_request_dtos << "\treceives="
      << (srq != nullptr ? srq->parameters().available_dto_count : endpoint.receives().size())
      << "\tmax_receives="
      << (srq != nullptr ? srq->depth() : endpoint.attributes()->max_recv_dtos);
  if (const char* transport = connector.transport_name()) {
    out << "\ttransport=" << transport << "\tpeer=" << connector.remote_address().text()
        << "\tqualifier=" << connector.remote_qualifier();
  }
  out << '\n';
}

std::string describe_adapter(Adapter& adapter) {
  Inventory& inventory = adapter.inventory();
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out.exceptions(std::ios::badbit);
  out << "ia\tname=" << dat::escaped(adapter.name())
      << "\tprovider=" << adapter.capabilities().provider
      << "\taddress=" << adapter.capabilities().address.text()
      << "\tworkers=" << adapter.workers().count()
      << "\tregistered_bytes=" << adapter.tally().registered_bytes.live << "\nobjects";
  for (int index = 0; index < DAT_HANDLE_TYPE_EXTENSION_BASE; ++index) {
    const auto type = static_cast<DAT_HANDLE_TYPE>(index);
    if (type != DAT_HANDLE_TYPE_IA)
      out << '\t' << name_of(type) << '=' << inventory[type].count.live;
  }
  out << '\n';
  for (const auto type : {DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP}) {
    for (Object& point : inventory[type].objects) {
      out << "listener\tqualifier=" << static_cast<ServicePoint&>(point).qualifier() << '\n';
    }
  }
  for (Object& endpoint : inventory[DAT_HANDLE_TYPE_EP].objects) {
    describe_endpoint(out, static_cast<Endpoint&>(endpoint));
  }
  out << dat::job::end_line;
  return out.str();
}

/// A process of another pid namespace may have the same pid.
bool bind_to_free_name(const Descriptor& socket) {
  static std::atomic<unsigned> names_tried;
  const std::string prefix = std::string(dat::job::name_prefix) + std::to_string(getpid()) + '/';
  for (;;) {
    const dat::job::SocketName name(prefix + std::to_string(names_tried++));
    if (bind(socket.get(), name.get(), name.size) == 0) return true;
    if (errno != EADDRINUSE) return false;
  }
}

bool may_look(const Descriptor& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || peer.uid == 0);
}

}  // namespace

void JobReporter::start() {
  listener_ = Descriptor::open(
      [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (listener_ && bind_to_free_name(listener_) && listen(listener_.get(), 4) == 0) {
    return adapter_.workers().thread().attend(listener_.get(), [this] { answer(); });
  }
  dat::log(dat::Topic::setup, "%s: datinfo --jobs cannot show this IA (errno %d)", adapter_.label(),
           errno);
  listener_ = {};
}

std::string JobReporter::take_report() {
  Workers& workers = adapter_.workers();
  Lock& home = workers.home().lock();
  for (const Deadline end = Clock::now() + reporters_patience; Clock::now() < end;) {
    if (!home.try_lock_until(end)) break;
    const std::lock_guard held(home, std::adopt_lock);
    if (workers.lock_others() != nullptr) continue;
    const std::unique_ptr<Workers, void (*)(Workers*)> others(
        &workers, [](Workers* locked) { locked->unlock_others(); });
    return describe_adapter(adapter_);
  }
  return {};
}

void JobReporter::answer() noexcept try {
  const Descriptor reader =
      Descriptor::open([this] { return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC); });
  // With no descriptor to spare, the listener stays readable, and the thread must not spin on it.
  if (!reader) return std::this_thread::sleep_for(ProgressThread::review_interval);
  if (!may_look(reader)) return;
  const std::string report = take_report();
  const timeval patience{.tv_usec = std::chrono::microseconds(reporters_patience).count()};
  setsockopt(reader.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  send(reader.get(), report.data(), report.size(), MSG_NOSIGNAL);
} catch (const std::exception&) {  // The reader finds that the answer has no end.
}

}  // namespace dapl
