// A consumer that makes mixed traffic and keeps books on it.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "test/faults/dice.hpp"
#include "test/support/adapter.hpp"
#include "test/support/events.hpp"

namespace faults {

/// What to do with one connection.
struct Script {
  enum class Ending : std::uint8_t { stay, graceful, abrupt };

  /// Random sends, writes and reads by the side that dials.
  std::uint32_t operations = 0;
  /// And by the side that answers.
  std::uint32_t answer_operations = 0;
  /// What the side that dials does after its last operation.
  Ending ending = Ending::stay;
  /// The side that answers dials a second connection, the other way.
  bool call_back = false;

  static Script short_visit(Dice& dice, bool call_back = false);
  static Script endless() { return {.operations = ~0U, .answer_operations = ~0U}; }
};

/// One connection, or the attempt at one.
struct Session {
  /// One of the two work queues. An operation's cookie is its number.
  struct Queue {
    std::uint64_t posted = 0, completed = 0, failed = 0;
  };

  support::Endpoint endpoint;
  Queue receives, requests;
  bool established = false;
  std::optional<DAT_EVENT_NUMBER> end;

  /// Everything that was asked for is done.
  [[nodiscard]] bool idle() const {
    return established && operations_left == 0 && requests.completed == requests.posted;
  }
  [[nodiscard]] bool settled() const {
    return end && requests.completed == requests.posted && receives.completed == receives.posted;
  }

 private:
  friend class Node;
  std::uint32_t operations_left = 0;
  unsigned sends = 0;
  Script::Ending ending = Script::Ending::stay;
  DAT_RMR_TRIPLET peer_memory{};
  support::Buffer slots;
  std::deque<support::Buffer> expected;  // for each outstanding request, where a read lands
};

/// Accepts every request, and follows each session's script. It throws support::Failure unless
/// each operation completes once and in order, none succeeds after one has failed, all bytes are
/// right, and each session ends with one event. Nodes on different threads may share an adapter.
class Node {
 public:
  struct Tally {
    std::uint64_t events = 0, sessions = 0, established = 0, succeeded = 0, failed = 0;
  };

  /// Listens on `qualifier`, or on any free one if that is 0.
  Node(support::Adapter& adapter, std::uint64_t seed, DAT_CONN_QUAL qualifier = 0);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  [[nodiscard]] support::Address address() const { return address_; }
  [[nodiscard]] const Tally& tally() const { return tally_; }
  /// Sessions that have not settled.
  [[nodiscard]] std::size_t open_sessions() const { return sessions_.size() - settled_.size(); }

  [[nodiscard]] std::shared_ptr<Session> newest_session() const { return newest_; }

  std::shared_ptr<Session> dial(support::Address to, const Script& script);
  /// Adds to what an established session has to do.
  void extend(Session& session, std::uint32_t operations);

  /// Handles one event, if it comes in time.
  bool step(support::Duration limit);
  /// Throws if the condition does not come true within patience().
  void run_until(const std::function<bool()>& done, support::Where where = {});

 private:
  /// The private data of both connect and accept.
  struct Greeting {
    DAT_RMR_TRIPLET memory;
    DAT_CONN_QUAL qualifier;
    Script script;
  };

  static Greeting read_greeting(const void* data, DAT_COUNT size);
  support::Buffer new_memory(std::size_t size);
  std::shared_ptr<Session> new_session(std::uint32_t operations);
  Session& find(DAT_EP_HANDLE handle);
  void answer(DAT_CR_HANDLE request);
  void on_connection_event(DAT_EVENT_NUMBER number, const DAT_CONNECTION_EVENT_DATA& data);
  void on_completion(const support::Completion& completion);
  void advance(Session& session);
  void post_request(Session& session);
  void retire(Session& session);

  support::Adapter& adapter_;
  Dice dice_;
  Tally tally_;
  std::vector<std::vector<std::uint8_t>> memory_;
  std::vector<DAT_LMR_HANDLE> regions_;
  std::vector<support::Buffer> spare_slots_;
  /// A pattern for anybody to send or read, then room for anybody to write.
  support::Buffer common_;
  DAT_EVD_HANDLE evd_;
  DAT_PSP_HANDLE listener_ = DAT_HANDLE_NULL;
  support::Address address_;
  std::map<DAT_EP_HANDLE, std::shared_ptr<Session>> sessions_;
  std::shared_ptr<Session> newest_;
  /// Kept for a while, since freeing an endpoint would hide an event too many.
  std::deque<DAT_EP_HANDLE> settled_;
};

}  // namespace faults
