#include "test/faults/node.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "test/faults/require.hpp"
#include "test/support/connection.hpp"

namespace faults {
namespace {

using namespace support;

constexpr unsigned slot_size = 96 * 1024;
constexpr unsigned window = 4;
/// Every send finds a receive, as an iWARP device demands, and one is always left to be flushed.
constexpr unsigned receive_count = 5;
constexpr std::size_t settled_kept = 8;
constexpr std::uint64_t pattern = 7;
constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63U;

Buffer slot(const Buffer& slots, std::uint64_t index, unsigned length = slot_size) {
  return slots.slice(index * slot_size, length);
}

/// Checks what has landed, and leaves zeros for the next user of the slot.
void consume(const Buffer& landed) {
  require(landed.holds(pattern), "wrong bytes arrived");
  std::memset(landed.bytes.data(), 0, landed.size());
}

}  // namespace

Script Script::short_visit(Dice& dice, bool call_back) {
  return {.operations = dice.below(16),
          .answer_operations = dice.below(16),
          .ending = dice.one_in(2) ? Ending::graceful : Ending::abrupt,
          .call_back = call_back};
}

Node::Node(Adapter& adapter, std::uint64_t seed, DAT_CONN_QUAL qualifier)
    : adapter_(adapter),
      dice_(seed),
      common_(new_memory(std::size_t{2} * slot_size)),
      evd_(adapter.evd(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG, 1024)),
      address_(adapter.address(qualifier)) {
  slot(common_, 0).fill(pattern);
  constexpr auto flags = DAT_PSP_CONSUMER_FLAG;
  must(qualifier != 0
           ? dat_psp_create(adapter.ia(), qualifier, evd_, flags, &listener_)
           : dat_psp_create_any(adapter.ia(), &address_.qualifier, evd_, flags, &listener_));
}

Node::~Node() {
  dat_psp_free(listener_);
  for (const auto& entry : sessions_) dat_ep_free(entry.first);
  for (DAT_LMR_HANDLE region : regions_) dat_lmr_free(region);
  dat_evd_free(evd_);
}

Node::Greeting Node::read_greeting(const void* data, DAT_COUNT size) {
  Greeting greeting{};
  require(size >= static_cast<DAT_COUNT>(sizeof greeting), "private data was cut short");
  std::memcpy(&greeting, data, sizeof greeting);
  return greeting;
}

Buffer Node::new_memory(std::size_t size) {
  const Buffer buffer = adapter_.register_memory(memory_.emplace_back(size));
  regions_.push_back(buffer.lmr);
  return buffer;
}

std::shared_ptr<Session> Node::new_session(std::uint32_t operations) {
  auto session = std::make_shared<Session>();
  session->operations_left = operations;
  if (spare_slots_.empty()) {
    spare_slots_.push_back(new_memory(std::size_t{receive_count + window} * slot_size));
  }
  session->slots = spare_slots_.back();
  spare_slots_.pop_back();
  session->endpoint =
      adapter_.endpoint_on({.recv_evd = evd_, .request_evd = evd_, .connect_evd = evd_});
  sessions_.emplace(session->endpoint.handle, session);
  for (auto& number = session->receives.posted; number < receive_count; ++number) {
    session->endpoint.recv(slot(session->slots, number), receive_mark | number);
  }
  ++tally_.sessions;
  return newest_ = session;
}

Session& Node::find(DAT_EP_HANDLE handle) {
  const auto found = sessions_.find(handle);
  require(found != sessions_.end(), "an event names an endpoint that does not exist");
  return *found->second;
}

std::shared_ptr<Session> Node::dial(Address to, const Script& script) {
  auto session = new_session(script.operations);
  session->ending = script.ending;
  const Greeting greeting{common_.remote(), address_.qualifier, script};
  start_connect(session->endpoint, to, {reinterpret_cast<const char*>(&greeting), sizeof greeting});
  return session;
}

void Node::answer(DAT_CR_HANDLE request) {
  DAT_CR_PARAM param{};
  must(dat_cr_query(request, DAT_CR_FIELD_ALL, &param));
  const Greeting caller = read_greeting(param.private_data, param.private_data_size);
  Address caller_address{.qualifier = caller.qualifier};
  std::memcpy(&caller_address.host, param.remote_ia_address_ptr, sizeof(sockaddr_in));

  const auto session = new_session(caller.script.answer_operations);
  session->peer_memory = caller.memory;
  Greeting reply{.memory = common_.remote()};
  must(dat_cr_accept(request, session->endpoint.handle, sizeof reply, &reply));
  if (caller.script.call_back) dial(caller_address, Script::short_visit(dice_));
}

void Node::extend(Session& session, std::uint32_t operations) {
  session.operations_left += operations;
  advance(session);
}

bool Node::step(Duration limit) {
  DAT_EVENT event{};
  // Polling and waiting take different paths through the library.
  if (dice_.one_in(2) || dat_evd_dequeue(evd_, &event) != DAT_SUCCESS) {
    const auto awaited = event_within(evd_, limit);
    if (!awaited) return false;
    event = *awaited;
  }
  ++tally_.events;
  if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
    answer(event.event_data.cr_arrival_event_data.cr_handle);
  } else if (event.event_number == DAT_DTO_COMPLETION_EVENT) {
    on_completion(event.event_data.dto_completion_event_data);
  } else {
    on_connection_event(event.event_number, event.event_data.connect_event_data);
  }
  return true;
}

void Node::run_until(const std::function<bool()>& done, Where where) {
  const auto deadline = std::chrono::steady_clock::now() + patience();
  while (!done()) {
    if (std::chrono::steady_clock::now() < deadline) {
      step(std::chrono::milliseconds(2));
      continue;
    }
    std::string complaint = "timed out; open sessions:";
    for (const auto& [handle, session] : sessions_) {
      if (session->settled()) continue;
      complaint += " " + describe(session->endpoint.state()) + " with " +
                   std::to_string(session->expected.size()) + " requests;";
    }
    throw Failure(complaint, where);
  }
}

void Node::on_connection_event(DAT_EVENT_NUMBER number, const DAT_CONNECTION_EVENT_DATA& data) {
  Session& session = find(data.ep_handle);
  require(!session.end, "a connection event came after the last");
  if (number == DAT_CONNECTION_EVENT_ESTABLISHED) {
    require(!session.established, "a connection was established twice");
    session.established = true;
    ++tally_.established;
    if (session.peer_memory.segment_length == 0) {
      session.peer_memory = read_greeting(data.private_data, data.private_data_size).memory;
    }
  } else {
    const bool ends_connection =
        number == DAT_CONNECTION_EVENT_DISCONNECTED || number == DAT_CONNECTION_EVENT_BROKEN;
    require(ends_connection == session.established, "the last event does not fit the state");
    session.end = number;
  }
  advance(session);
}

void Node::on_completion(const Completion& completion) {
  Session& session = find(completion.ep_handle);
  const bool is_receive = (completion.user_cookie.as_64 & receive_mark) != 0;
  const std::uint64_t number = completion.user_cookie.as_64 & ~receive_mark;
  Session::Queue& queue = is_receive ? session.receives : session.requests;
  require(number == queue.completed && number < queue.posted,
          "an operation completed twice, out of order or not at all");
  ++queue.completed;

  if (completion.status != DAT_DTO_SUCCESS) {
    ++queue.failed;
    ++tally_.failed;
  } else {
    require(queue.failed == 0, "an operation succeeded after an earlier one had failed");
    ++tally_.succeeded;
    consume(is_receive ? slot(session.slots, number, completion.transfered_length)
                       : session.expected.front());
  }
  if (!is_receive) session.expected.pop_front();
  advance(session);
}

void Node::advance(Session& session) {
  if (session.settled()) return retire(session);
  if (!session.established || session.end || session.requests.failed != 0) return;
  while (session.operations_left != 0 && session.expected.size() < window) post_request(session);
  if (session.operations_left != 0 || session.ending == Script::Ending::stay) return;
  const bool graceful = session.ending == Script::Ending::graceful;
  must(dat_ep_disconnect(session.endpoint.handle,
                         graceful ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
  session.ending = Script::Ending::stay;
}

void Node::post_request(Session& session) {
  --session.operations_left;
  const std::uint64_t number = session.requests.posted++;
  const unsigned length = dice_.size(slot_size);
  DAT_RMR_TRIPLET remote = session.peer_memory;
  remote.segment_length = length;
  Buffer landing = common_.slice(0, 0);
  if (dice_.one_in(3)) {
    landing = slot(session.slots, receive_count + number % window, length);
    session.endpoint.read(landing, remote, number);
  } else if (dice_.one_in(2) && session.sends + 1 < receive_count) {
    ++session.sends;
    session.endpoint.send(slot(common_, 0, length), number);
  } else {
    remote.virtual_address += slot_size;
    session.endpoint.write(slot(common_, 0, length), remote, number);
  }
  session.expected.push_back(landing);
}

void Node::retire(Session& session) {
  require(session.endpoint.state() == DAT_EP_STATE_DISCONNECTED, "an ended endpoint is not so");
  // Operations that failed may have left some bytes.
  std::memset(session.slots.bytes.data(), 0, session.slots.size());
  spare_slots_.push_back(session.slots);
  settled_.push_back(session.endpoint.handle);
  if (settled_.size() <= settled_kept) return;
  must(dat_ep_free(settled_.front()));
  sessions_.erase(settled_.front());
  settled_.pop_front();
}

}  // namespace faults
