#include "kdapltest/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "kdapltest/numbers.hpp"

namespace kdapltest {
namespace {

template <typename Value>
struct Named {
  std::string_view name;
  Value value;
};

constexpr auto modes = std::to_array<Named<Mode>>({{"S", Mode::server},
                                                   {"T", Mode::transaction},
                                                   {"P", Mode::performance},
                                                   {"B", Mode::benchmark},
                                                   {"L", Mode::limits},
                                                   {"Q", Mode::quit},
                                                   {"M", Mode::matrix}});
constexpr auto qualities = std::to_array<Named<Qos>>({{"BE", Qos::best_effort},
                                                      {"HT", Qos::high_throughput},
                                                      {"LL", Qos::low_latency},
                                                      {"EC", Qos::economy},
                                                      {"PM", Qos::premium}});
constexpr auto sides =
    std::to_array<Named<Side>>({{"client", Side::client}, {"server", Side::server}});
constexpr auto transfers = std::to_array<Named<Transfer>>(
    {{"SR", Transfer::send}, {"RW", Transfer::rdma_write}, {"RR", Transfer::rdma_read}});
constexpr auto timed_transfers = std::to_array<Named<Transfer>>({{"SR", Transfer::send},
                                                                 {"RW", Transfer::rdma_write},
                                                                 {"RR", Transfer::rdma_read},
                                                                 {"FA", Transfer::fetch_add},
                                                                 {"CS", Transfer::compare_swap}});
constexpr auto polling = std::to_array<Named<bool>>({{"b", false}, {"p", true}});
constexpr auto resources = std::to_array<Named<Resource>>({{"limit_ia", Resource::ia},
                                                           {"limit_pz", Resource::pz},
                                                           {"limit_cno", Resource::cno},
                                                           {"limit_evd", Resource::evd},
                                                           {"limit_ep", Resource::ep},
                                                           {"limit_rsp", Resource::rsp},
                                                           {"limit_psp", Resource::psp},
                                                           {"limit_lmr", Resource::lmr},
                                                           {"limit_rpost", Resource::rpost},
                                                           {"limit_size_lmr", Resource::size_lmr}});

constexpr size_t max_name_length = 255;
constexpr size_t max_hosts = 256;
// The longest that a DAT_TIMEOUT holds is 71 minutes.
constexpr uint64_t max_timeout_seconds = 3600;
constexpr uint32_t benchmark_iterations = 4000;
constexpr std::array<uint32_t, 6> benchmark_sizes{8, 256, 4096, 32768, 262144, 1048576};

template <typename Value, size_t Count>
Value choose(const std::array<Named<Value>, Count>& choices, std::string_view what,
             std::string_view word) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == word) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  throw BadInput(fmt::format("{} must be one of {}; not {}", what, names, excerpt(word)));
}

uint32_t parse_size32(std::string_view what, std::string_view word, uint32_t least,
                      uint32_t most = UINT32_MAX) {
  return static_cast<uint32_t>(parse_size(what, word, least, most));
}

std::string parse_name(std::string_view what, std::string_view word) {
  if (word.empty() || word.size() > max_name_length) {
    throw BadInput(fmt::format("{} needs a name of 1 to {} bytes", what, max_name_length));
  }
  return std::string(word);
}

std::vector<uint32_t> parse_sweep(std::string_view range) {
  if (range.empty()) range = "8:1M";
  const size_t colon = range.find(':');
  if (colon == std::string_view::npos) throw BadInput("--sweep takes a range, as in --sweep=8:1M");
  const uint32_t first =
      parse_size32("a sweep's start", range.substr(0, colon), 1, max_operation_bytes);
  const uint32_t last =
      parse_size32("a sweep's end", range.substr(colon + 1), first, max_operation_bytes);
  std::vector<uint32_t> sizes;
  for (uint32_t size = first; size < last; size *= 2) sizes.push_back(size);
  sizes.push_back(last);
  return sizes;
}

struct Rule {
  std::string_view name;
  Takes takes;
  /// The letters of the tests that it goes with. A name has a rule for each of its meanings.
  std::string_view tests;
  void (*apply)(Command& command, std::string_view value);
};

constexpr std::string_view every_test = "STPBLQM";

// clang-format off
constexpr auto rules = std::to_array<Rule>({
    {"-T", Takes::value, every_test, [](Command& c, auto v) { c.mode = choose(modes, "-T", v); }},
    {"-D", Takes::value, every_test, [](Command& c, auto v) { c.adapter = parse_name("-D", v); }},
    {"-R", Takes::value, every_test, [](Command& c, auto v) {
       c.qos = choose(qualities, "-R", v); }},
    {"-d", Takes::nothing, every_test, [](Command& c, auto) { ++c.debug; }},
    {"-n", Takes::value, "S", [](Command& c, auto v) { c.qualifier = parse_size32("-n", v, 0); }},
    {"-n", Takes::value, "TPBLQM", [](Command& c, auto v) {
       c.qualifier = parse_size32("-n", v, 1); }},
    {"-s", Takes::value, "TPBQ", [](Command& c, auto v) { c.server = parse_name("-s", v); }},
    {"-i", Takes::value, "TPB", [](Command& c, auto v) {
       c.transaction.iterations = c.performance.iterations = parse_count("-i", v); }},
    {"-t", Takes::value, "T", [](Command& c, auto v) {
       c.transaction.threads = parse_count("-t", v, 1, max_threads); }},
    {"-w", Takes::value, "T", [](Command& c, auto v) {
       c.transaction.endpoints_per_thread = parse_count("-w", v, 1, max_endpoints); }},
    {"-w", Takes::value, "L", [](Command& c, auto v) {
       c.limits.width = parse_count("-w", v, 1, max_endpoints); }},
    {"-V", Takes::nothing, "T", [](Command& c, auto) { c.transaction.validate = true; }},
    {"-r", Takes::nothing, "T", [](Command& c, auto) {
       c.transaction.reserved_service_points = true; }},
    {"-P", Takes::nothing, "TPB", [](Command& c, auto) {
       c.transaction.poll = c.performance.poll = true; }},
    {"-m", Takes::value, "P", [](Command& c, auto v) {
       c.performance.poll = choose(polling, "-m", v); }},
    {"-m", Takes::value, "L", [](Command& c, auto v) { c.limits.maximum = parse_count("-m", v); }},
    {"-p", Takes::value, "PB", [](Command& c, auto v) {
       c.performance.pipeline = parse_count("-p", v, 0, INT32_MAX); }},
    {"--json", Takes::nothing, every_test, [](Command& c, auto) { c.json = true; }},
    {"--sweep", Takes::range, "TPB", [](Command& c, auto v) { c.sizes = parse_sweep(v); }},
    {"--timeout", Takes::value, "STPBQM", [](Command& c, auto v) {
       c.timeout = std::chrono::seconds(parse_count("--timeout", v, 1, max_timeout_seconds)); }},
    {"--max-memory", Takes::value, "S", [](Command& c, auto v) {
       c.max_memory = parse_size("--max-memory", v, 1, UINT64_MAX / 2); }},
    {"--duration", Takes::value, "PM", [](Command& c, auto v) {
       c.stream.duration = parse_duration("--duration", v);
       c.streaming = true; }},
    {"--streams", Takes::value, "P", [](Command& c, auto v) {
       c.stream.streams = parse_count("--streams", v, 1, max_streams);
       c.streaming = true; }},
    {"--bidirectional", Takes::nothing, "P", [](Command& c, auto) {
       c.streaming = c.stream.bidirectional = true; }},
    {"--threshold", Takes::value, "M", [](Command& c, auto v) {
       c.fabric.threshold = parse_rate("--threshold", v); }},
});
// clang-format on

/// Options that take effect whatever else the line holds.
constexpr auto overriding_options = std::to_array<Named<Mode>>(
    {{"-h", Mode::help}, {"--help", Mode::help}, {"--version", Mode::version}});

Takes syntax_of(std::string_view name) {
  for (const Rule& rule : rules) {
    if (rule.name == name) return rule.takes;
  }
  for (const auto& overriding : overriding_options) {
    if (overriding.name == name) return Takes::nothing;
  }
  if (name == "-Q") throw BadInput("-Q asks for a CNO, and kDAPL has none");
  throw BadInput(fmt::format("there is no option {}", excerpt(name)));
}

const Rule& rule_for(std::string_view name, std::string_view test) {
  for (const Rule& rule : rules) {
    if (rule.name == name && rule.tests.find(test) != std::string_view::npos) return rule;
  }
  throw BadInput(fmt::format("{} does not go with -T {}", name, test));
}

/// Reads operations and the like from the front of the operands.
class Operands {
 public:
  explicit Operands(std::deque<std::string> words) : words_(std::move(words)) {}

  [[nodiscard]] bool empty() const { return words_.empty(); }

  template <typename Value, size_t Count>
  Value take(const std::array<Named<Value>, Count>& choices, std::string_view what) {
    const Value value = choose(choices, what, empty() ? "" : words_.front());
    words_.pop_front();
    return value;
  }

  /// Replaces the operation's default size with the one that follows, if any does.
  Operation take_size(Operation operation) {
    if (at_number()) operation.segment_size = parse_size32("a segment size", take_word(), 0);
    if (at_number()) operation.segments = parse_count("a number of segments", take_word(), 0);
    return operation;
  }

  std::string take_word() {
    std::string word = std::move(words_.front());
    words_.pop_front();
    return word;
  }

  bool take_flag() {
    if (empty() || words_.front() != "-f") return false;
    words_.pop_front();
    return true;
  }

  void expect_end() const {
    if (!empty()) throw BadInput(fmt::format("unexpected argument {}", excerpt(words_.front())));
  }

 private:
  [[nodiscard]] bool at_number() const {
    return !empty() && words_.front().find_first_of("0123456789") == 0;
  }

  std::deque<std::string> words_;
};

std::vector<Operation> parse_operations(Operands& operands) {
  constexpr const char* pairs = "-f goes on pairs of SR operations: a client's, then a server's";
  std::vector<Operation> operations;
  Side next_late = Side::client;
  while (!operands.empty()) {
    Operation operation = operands.take_size({operands.take(sides, "an operation's initiator"),
                                              operands.take(transfers, "an operation's type")});
    operation.reap_late = operands.take_flag();
    if (operation.reap_late) {
      if (operation.transfer != Transfer::send || operation.initiator != next_late)
        throw BadInput(pairs);
      next_late = next_late == Side::client ? Side::server : Side::client;
    }
    operations.push_back(operation);
  }
  if (next_late != Side::client) throw BadInput(pairs);
  if (operations.empty())
    throw BadInput("-T T needs operations, as in: client SR 256 server SR 256");
  return operations;
}

template <typename Test>
void check_each_size(const Test& test, std::span<const uint32_t> sizes) {
  check(sizes.empty() ? test : resized(test, sizes.back()));
}

void apply_performance(Command& command, Operands& operands) {
  Operation operation{Side::client, operands.take(timed_transfers, "an operation's type")};
  command.streaming |= operation.transfer == Transfer::send;
  if (command.streaming) operation.segment_size = default_stream_size;
  if (operation.is_atomic()) operation.segment_size = atomic_size;
  operation = operands.take_size(operation);
  if (operation.is_atomic() && !command.sizes.empty()) {
    throw BadInput("an atomic operation has one size, so --sweep does not go with it");
  }

  Performance& test = command.performance;
  if (command.streaming) {
    command.stream.iterations = test.iterations;
    command.stream.pipeline = test.pipeline;
    command.stream.poll = test.poll;
    command.stream.operation = operation;
    check_each_size(command.stream, command.sizes);
  } else {
    test.operation = operation;
    check_each_size(test, command.sizes);
  }
}

/// Blanks or commas separate them. A host file may name a host once for each of its cores.
std::vector<std::string> parse_hosts(Operands& operands) {
  std::vector<std::string> hosts;
  while (!operands.empty()) {
    const std::string list = operands.take_word();
    for (size_t at = 0; at < list.size();) {
      const std::string host = list.substr(at, list.find(',', at) - at);
      at += host.size() + 1;
      if (host.empty() || std::ranges::count(hosts, host) != 0) continue;
      const auto is_plain = [](char byte) { return byte > ' ' && byte <= '~' && byte != '='; };
      if (host.size() > max_name_length || !std::ranges::all_of(host, is_plain)) {
        throw BadInput(fmt::format("{} is no host name or address", excerpt(host)));
      }
      if (hosts.size() == max_hosts) {
        throw BadInput(fmt::format("-T M takes at most {} hosts", max_hosts));
      }
      hosts.push_back(host);
    }
  }
  if (hosts.size() < 2) throw BadInput("-T M needs two or more hosts, each with a server");
  return hosts;
}

void apply_operands(Command& command, Operands operands) {
  if (command.mode == Mode::transaction) {
    command.transaction.operations = parse_operations(operands);
    check_each_size(command.transaction, command.sizes);
  } else if (command.mode == Mode::performance) {
    apply_performance(command, operands);
  } else if (command.mode == Mode::matrix) {
    command.fabric.hosts = parse_hosts(operands);
  } else if (command.mode == Mode::benchmark && command.sizes.empty()) {
    command.sizes.assign(benchmark_sizes.begin(), benchmark_sizes.end());
  } else if (command.mode == Mode::limits) {
    std::vector<Resource>& chosen = command.limits.resources;
    while (!operands.empty()) chosen.push_back(operands.take(resources, "a limit test"));
    if (chosen.empty()) {
      for (const auto& resource : resources) chosen.push_back(resource.value);
    }
  }
  operands.expect_end();
}

}  // namespace

const char* name_of(Mode mode) {
  constexpr std::array names{"server", "transaction", "performance", "benchmark", "limits",
                             "quit",   "matrix",      "help",        "version"};
  return names.at(static_cast<size_t>(mode));
}

std::string_view name_of(Resource resource) {
  const auto named = [resource](const auto& entry) { return entry.value == resource; };
  return std::find_if(resources.begin(), resources.end(), named)->name;
}

Command parse_command(std::span<const std::string> words, const ScriptReader& read_script) {
  auto [options, operands] = scan(words, syntax_of, read_script);

  // What the other options mean depends on the test, wherever -T stands.
  std::string_view test = "S";
  for (const Option& option : options) {
    for (const auto& overriding : overriding_options) {
      if (overriding.name == option.name) return {overriding.value};
    }
    if (option.name == "-T") test = option.value;
  }
  Command command{choose(modes, "-T", test)};
  if (command.mode == Mode::benchmark) command.transaction.iterations = benchmark_iterations;
  for (const auto& [name, value] : options) rule_for(name, test).apply(command, value);
  if (command.stream.duration.count() != 0 &&
      std::ranges::count(options, "-i", &Option::name) != 0) {
    throw BadInput("give -i or --duration, not both");
  }
  if (test.find_first_of("TPBQ") == 0 && command.server.empty()) {
    throw BadInput(fmt::format("-T {} needs the server's name or address: -s SERVER", test));
  }
  apply_operands(command, Operands(std::move(operands)));
  return command;
}

Transaction resized(Transaction test, uint32_t segment_size) {
  for (Operation& operation : test.operations) operation.segment_size = segment_size;
  return test;
}

}  // namespace kdapltest
