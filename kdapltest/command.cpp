#include "kdapltest/command.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <optional>
#include <utility>

#include "kdapltest/text.hpp"

namespace kdapltest {
namespace {

using namespace std::string_view_literals;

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
                                                   {"Q", Mode::quit}});
constexpr auto qualities = std::to_array<Named<Qos>>({{"BE", Qos::best_effort},
                                                      {"HT", Qos::high_throughput},
                                                      {"LL", Qos::low_latency},
                                                      {"EC", Qos::economy},
                                                      {"PM", Qos::premium}});
constexpr auto sides =
    std::to_array<Named<Side>>({{"client", Side::client}, {"server", Side::server}});
constexpr auto transfers = std::to_array<Named<Transfer>>(
    {{"SR", Transfer::send}, {"RW", Transfer::rdma_write}, {"RR", Transfer::rdma_read}});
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

enum class Argument { none, required, optional };

struct OptionRule {
  std::string_view name;
  Argument argument;
  std::string_view tests;
};

constexpr std::string_view every_test = "STPBLQ";
constexpr auto rules = std::to_array<OptionRule>({
    {"-T", Argument::required, every_test},
    {"-D", Argument::required, every_test},
    {"-n", Argument::required, every_test},
    {"-R", Argument::required, every_test},
    {"-f", Argument::required, every_test},
    {"-d", Argument::none, every_test},
    {"-h", Argument::none, every_test},
    {"-s", Argument::required, "TPBQ"},
    {"-i", Argument::required, "TPB"},
    {"-t", Argument::required, "T"},
    {"-w", Argument::required, "TL"},
    {"-V", Argument::none, "T"},
    {"-P", Argument::none, "TB"},
    {"-r", Argument::none, "T"},
    {"-m", Argument::required, "PL"},
    {"-p", Argument::required, "PB"},
    {"--help", Argument::none, every_test},
    {"--version", Argument::none, every_test},
    {"--json", Argument::none, every_test},
    {"--timeout", Argument::required, "STPBQ"},
    {"--max-memory", Argument::required, "S"},
    {"--sweep", Argument::optional, "TPB"},
});

constexpr size_t max_name_length = 255;
// The longest that a DAT_TIMEOUT holds is 71 minutes.
constexpr uint64_t max_timeout_seconds = 3600;
constexpr std::array<uint32_t, 6> benchmark_sizes{8, 256, 4096, 32768, 262144, 1048576};

std::string quoted(std::string_view word) {
  constexpr size_t shown = 60;
  return text("\"", printable(word.substr(0, shown)), word.size() > shown ? "...\"" : "\"");
}

template <typename Value, size_t Count>
Value choose(const std::array<Named<Value>, Count>& choices, std::string_view what,
             std::string_view word) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == word) return value;
    names += text(names.empty() ? "" : ", ", name);
  }
  throw BadInput(text(what, " must be one of ", names, "; not ", quoted(word)));
}

/// Decimal, with K, M or G for a power of 1024.
uint64_t parse_number(std::string_view what, std::string_view word, uint64_t least, uint64_t most) {
  const size_t unit = word.empty() ? std::string_view::npos : "KMGkmg"sv.find(word.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit % 3 + 1);
  const char* const end = word.data() + word.size() - (shift == 0 ? 0 : 1);
  uint64_t value = 0;
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error != std::errc{} || stop != end || value > most >> shift || value << shift < least) {
    throw BadInput(
        text(what, " must be a number from ", least, " to ", most, ", not ", quoted(word)));
  }
  return value << shift;
}

uint32_t parse_count(std::string_view what, std::string_view word, uint32_t least = 1,
                     uint32_t most = UINT32_MAX) {
  return static_cast<uint32_t>(parse_number(what, word, least, most));
}

std::string parse_name(std::string_view what, std::string_view word) {
  if (word.empty() || word.size() > max_name_length) {
    throw BadInput(text(what, " needs a name of 1 to ", max_name_length, " bytes"));
  }
  return std::string(word);
}

std::vector<uint32_t> parse_sweep(std::string_view range) {
  if (range.empty()) range = "8:1M";
  const size_t colon = range.find(':');
  if (colon == std::string_view::npos) throw BadInput("--sweep takes a range, as in --sweep=8:1M");
  const uint32_t first =
      parse_count("a sweep's start", range.substr(0, colon), 1, max_operation_bytes);
  const uint32_t last =
      parse_count("a sweep's end", range.substr(colon + 1), first, max_operation_bytes);
  std::vector<uint32_t> sizes;
  for (uint32_t size = first; size < last; size *= 2) sizes.push_back(size);
  sizes.push_back(last);
  return sizes;
}

struct Option {
  const OptionRule* rule;
  std::string value;
};

/// Sorts words into options and operands, with the words of each script in the place of its -f.
class Scanner {
 public:
  Scanner(std::span<const std::string> words, const ScriptReader& read_script)
      : words_(words.begin(), words.end()), read_script_(read_script) {
    bool after_operand = false;
    while (!words_.empty()) {
      const std::string word = take_word();
      // Straight after an operation, -f is that operation's flag.
      const bool operand = word.size() < 2 || word[0] != '-' || (word == "-f" && after_operand);
      if (operand) {
        operands.push_back(word);
      } else if (word[1] == '-') {
        scan_long(word);
      } else {
        scan_letters(word);
      }
      after_operand = operand;
    }
  }

  std::vector<Option> options;
  std::deque<std::string> operands;

 private:
  static constexpr int max_scripts = 16;

  static const OptionRule& rule_for(std::string_view name) {
    for (const OptionRule& rule : rules) {
      if (rule.name == name) return rule;
    }
    if (name == "-Q") throw BadInput("-Q asks for a CNO, and kDAPL has none");
    throw BadInput(text("there is no option ", quoted(name)));
  }

  std::string take_word() {
    std::string word = std::move(words_.front());
    words_.pop_front();
    return word;
  }

  void scan_long(std::string_view word) {
    const size_t equals = word.find('=');
    const OptionRule& rule = rule_for(word.substr(0, equals));
    if (equals == std::string_view::npos) return add(rule, std::nullopt);
    if (rule.argument == Argument::none) throw BadInput(text(rule.name, " takes no value"));
    add(rule, word.substr(equals + 1));
  }

  void scan_letters(std::string_view word) {
    for (size_t at = 1; at < word.size(); ++at) {
      const OptionRule& rule = rule_for(std::string{'-', word[at]});
      if (rule.argument == Argument::required && at + 1 < word.size()) {
        return add(rule, word.substr(at + 1));
      }
      add(rule, std::nullopt);
    }
  }

  void add(const OptionRule& rule, std::optional<std::string_view> attached) {
    std::string value(attached.value_or(""));
    if (!attached && rule.argument == Argument::required) {
      if (words_.empty()) throw BadInput(text(rule.name, " needs a value"));
      value = take_word();
    }
    if (rule.name == "-f") return include(value);
    options.push_back({&rule, std::move(value)});
  }

  void include(const std::string& path) {
    if (++scripts_ > max_scripts) {
      throw BadInput(
          text("more than ", max_scripts, " scripts; does ", quoted(path), " name itself?"));
    }
    const std::vector<std::string> script = split_script(read_script_(path));
    // With no words the command would quietly become a server.
    if (script.empty()) throw BadInput(text("the script ", quoted(path), " is empty"));
    words_.insert(words_.begin(), script.begin(), script.end());
  }

  std::deque<std::string> words_;
  const ScriptReader& read_script_;
  int scripts_ = 0;
};

void apply(Command& command, std::string_view name, std::string_view value) {
  Transaction& transaction = command.transaction;
  Performance& performance = command.performance;
  const bool limits = command.mode == Mode::limits;
  const uint32_t least_qualifier = command.mode == Mode::server ? 0 : 1;

  if (name == "-D") command.adapter = parse_name(name, value);
  if (name == "-s") command.server = parse_name(name, value);
  if (name == "-n") command.qualifier = parse_count(name, value, least_qualifier);
  if (name == "-R") command.qos = choose(qualities, name, value);
  if (name == "-d") ++command.debug;
  if (name == "-i") transaction.iterations = performance.iterations = parse_count(name, value);
  if (name == "-t") transaction.threads = parse_count(name, value, 1, max_threads);
  if (name == "-w") {
    (limits ? command.limits.width : transaction.endpoints_per_thread) =
        parse_count(name, value, 1, max_endpoints);
  }
  if (name == "-V") transaction.validate = true;
  if (name == "-P") transaction.poll = performance.poll = true;
  if (name == "-r") transaction.reserved_service_points = true;
  if (name == "-m" && limits) command.limits.maximum = parse_count(name, value);
  if (name == "-m" && !limits) performance.poll = choose(polling, name, value);
  if (name == "-p") performance.pipeline = parse_count(name, value, 0, INT32_MAX);
  if (name == "--json") command.json = true;
  if (name == "--timeout") {
    command.timeout = std::chrono::seconds(parse_number(name, value, 1, max_timeout_seconds));
  }
  if (name == "--max-memory") command.max_memory = parse_number(name, value, 1, UINT64_MAX / 2);
  if (name == "--sweep") command.sizes = parse_sweep(value);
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

  Operation take_operation(Side initiator) {
    Operation operation{initiator, take(transfers, "an operation's type")};
    take_number("a segment size", operation.segment_size);
    take_number("a number of segments", operation.segments);
    return operation;
  }

  bool take_flag() {
    if (empty() || words_.front() != "-f") return false;
    words_.pop_front();
    return true;
  }

  void expect_end() const {
    if (!empty()) throw BadInput(text("unexpected argument ", quoted(words_.front())));
  }

 private:
  void take_number(std::string_view what, uint32_t& number) {
    if (empty() || words_.front().find_first_of("0123456789") != 0) return;
    number = parse_count(what, words_.front(), 0);
    words_.pop_front();
  }

  std::deque<std::string> words_;
};

std::vector<Operation> parse_operations(Operands& operands) {
  constexpr const char* pairs = "-f goes on pairs of SR operations: a client's, then a server's";
  std::vector<Operation> operations;
  Side next_late = Side::client;
  while (!operands.empty()) {
    Operation operation = operands.take_operation(operands.take(sides, "an operation's initiator"));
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

void apply_operands(Command& command, Operands operands) {
  if (command.mode == Mode::transaction) {
    command.transaction.operations = parse_operations(operands);
    check_each_size(command.transaction, command.sizes);
  } else if (command.mode == Mode::performance) {
    command.performance.operation = operands.take_operation(Side::client);
    check_each_size(command.performance, command.sizes);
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

std::string_view name_of(Resource resource) {
  const auto named = [resource](const auto& entry) { return entry.value == resource; };
  return std::find_if(resources.begin(), resources.end(), named)->name;
}

std::vector<std::string> split_script(std::string_view script) {
  constexpr std::string_view blanks = " \t\r\n\v\f";
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (script.size() > max_script_size) {
    throw BadInput(text("a script may hold at most ", size_text(max_script_size)));
  }
  if (script.find('\0') != std::string_view::npos) {
    throw BadInput("the script holds a null byte: save it as ASCII or UTF-8 text");
  }
  if (script.starts_with(byte_order_mark)) script.remove_prefix(byte_order_mark.size());

  std::vector<std::string> words;
  for (size_t at = script.find_first_not_of(blanks); at < script.size();) {
    const bool comment = script[at] == '#';
    const size_t end = script.find_first_of(comment ? "\r\n" : blanks, at);
    const std::string_view word = script.substr(at, end - at);
    // A lone backslash is what is left of a command pasted from a shell script.
    if (!comment && word != "\\") words.emplace_back(word);
    at = script.find_first_not_of(blanks, end);
  }
  return words;
}

Command parse_command(std::span<const std::string> words, const ScriptReader& read_script) {
  Scanner scanner(words, read_script);

  // What the other options mean depends on the test, wherever -T stands.
  std::string_view test = "S";
  for (const auto& [rule, value] : scanner.options) {
    if (rule->name == "-h" || rule->name == "--help") return {Mode::help};
    if (rule->name == "--version") return {Mode::version};
    if (rule->name == "-T") test = value;
  }
  Command command{choose(modes, "-T", test)};
  if (command.mode == Mode::benchmark) apply(command, "-i", "4000");
  for (const auto& [rule, value] : scanner.options) {
    if (rule->tests.find(test) == std::string_view::npos) {
      throw BadInput(text(rule->name, " does not go with -T ", test));
    }
    apply(command, rule->name, value);
  }
  if (command.mode != Mode::server && command.mode != Mode::limits && command.server.empty()) {
    throw BadInput(text("-T ", test, " needs the server's name or address: -s SERVER"));
  }
  apply_operands(command, Operands(std::move(scanner.operands)));
  return command;
}

Transaction resized(Transaction test, uint32_t segment_size) {
  for (Operation& operation : test.operations) operation.segment_size = segment_size;
  return test;
}

Performance resized(Performance test, uint32_t segment_size) {
  test.operation.segment_size = segment_size;
  return test;
}

std::string_view usage() {
  return R"(Usage: kdapltest [-T S] [--max-memory BYTES]                        server
       kdapltest -T T -s SERVER [-i N] [-t N] [-w N] [-VPr] OP...   transaction test
       kdapltest -T P -s SERVER [-i N] [-p N] [-m b|p] RR|RW [SIZE [SEGMENTS]]
                                                                    performance test
       kdapltest -T B -s SERVER [-i N] [-p N] [-P]                  latency and bandwidth by size
       kdapltest -T L [-m MAX] [-w WIDTH] [limit_NAME...]           limit tests
       kdapltest -T Q -s SERVER                                     ask the server to quit
       kdapltest -f SCRIPT                                          take arguments from a file

Tests and times a DAT adapter. The other end may be kdapltest or dapltest.

  -D ADAPTER    the interface adapter (tcp)
  -n QUALIFIER  where the server listens (62000); with 0 a server takes a free one
  -R QOS        BE, HT, LL, EC or PM (BE)
  -d            trace the test; twice, the library too
  -i N          iterations (1000; 4000 with -T B)
  -t N, -w N    threads (1), and endpoints for each thread (1)
  -V            validate the data
  -P, -m p      poll for completions instead of taking upcalls
  -r            connect through reserved service points
  -p N          operations in flight (256)
  --sweep[=MIN:MAX]  repeat the test, doubling the segment size (8:1M)
  --json             print results as JSON
  --timeout SECONDS  give up on a silent peer (30)
  --max-memory BYTES buffer memory for all clients together (2G)

  OP is: client|server SR|RW|RR [SIZE [SEGMENTS]] [-f]
         a send, RDMA write or RDMA read of SEGMENTS (1) times SIZE (4096) bytes
  NAME is: ia, pz, evd, ep, rsp, psp, lmr, rpost or size_lmr

Examples:
  kdapltest -T S &
  kdapltest -T B -s 127.0.0.1
  kdapltest -T T -s 127.0.0.1 -V -t 2 -w 4 client RW 64K server RR 4096 4
  kdapltest -T P -s 127.0.0.1 --sweep=4K:1M --json RR
  kdapltest -T Q -s 127.0.0.1
  kdapltest -T L -D shm -m 100 limit_ep

Exit status: 0 success, 1 failure, 2 bad command line, 128 + N ended by signal N.)";
}

}  // namespace kdapltest
