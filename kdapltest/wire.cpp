#include "kdapltest/wire.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace kdapltest::wire {
namespace {

constexpr uint32_t version = 6;
constexpr uint32_t refusal_version = 0;
constexpr uint32_t default_pipeline = UINT32_MAX;
constexpr size_t name_size = 256;
constexpr size_t refusal_size = 1024;

enum class TestCode : uint32_t { transaction = 1, performance = 2, quit = 4 };

/// In a command and in a reply, past every field that dapltest or a refusal uses.
constexpr size_t extension_offset = 2048;
constexpr uint64_t extension_magic = 0x4b4441504c455831;  // "KDAPLEX1"
enum class ExtensionCode : uint32_t { atomic = 1, stream = 2, pair = 3 };

// A Writer and a Reader have the same interface, so that one function lays a message out for both.

class Writer {
 public:
  Writer(std::span<std::byte> bytes, std::endian order) : rest_(bytes), order_(order) {}

  template <typename Value>
  void word(const Value& value) {
    put(static_cast<uint32_t>(value), 4);
  }
  void word(const std::chrono::milliseconds& value) { word(value.count()); }
  void long_word(uint64_t value) { put(value, 8); }
  void string(std::string_view value, size_t size) {
    const auto bytes = std::as_bytes(std::span(value.substr(0, size - 1)));
    std::copy(bytes.begin(), bytes.end(), rest_.begin());
    skip(size);
  }
  void skip(size_t size) { rest_ = rest_.subspan(size); }
  void header(uint32_t announced_version = version) {
    word(announced_version);
    word(order_ == std::endian::little);
  }

 private:
  void put(uint64_t value, size_t size) {
    for (size_t index = 0; index < size; ++index, value >>= 8) {
      rest_[order_ == std::endian::little ? index : size - 1 - index] =
          static_cast<std::byte>(value);
    }
    skip(size);
  }

  std::span<std::byte> rest_;
  std::endian order_;
};

class Reader {
 public:
  Reader(std::span<const std::byte> bytes, std::endian order) : rest_(bytes), order_(order) {}

  template <typename Value>
  void word(Value& value) {
    value = static_cast<Value>(word());
  }
  uint32_t word() { return static_cast<uint32_t>(get(4)); }
  void long_word(uint64_t& value) { value = get(8); }
  void string(std::string& value, size_t size) {
    const std::string_view field(reinterpret_cast<const char*>(take(size).data()), size - 1);
    value = field.substr(0, field.find('\0'));
  }
  void skip(size_t size) { take(size); }
  /// Returns the byte order that the sender declares.
  std::endian header() {
    if (const uint32_t theirs = word(); theirs != version) {
      throw BadInput(fmt::format("the peer speaks protocol version {}, not {}", theirs, version));
    }
    return word() != 0 ? std::endian::little : std::endian::big;
  }

 private:
  std::span<const std::byte> take(size_t size) {
    if (size > rest_.size()) throw BadInput("the message is cut short");
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }

  uint64_t get(size_t size) {
    const auto bytes = take(size);
    uint64_t value = 0;
    for (size_t index = 0; index < size; ++index) {
      const std::byte next = bytes[order_ == std::endian::big ? index : size - 1 - index];
      value = value << 8 | std::to_integer<uint64_t>(next);
    }
    return value;
  }

  std::span<const std::byte> rest_;
  std::endian order_;
};

/// A message's byte order shows in its version, a small number. The flag after it is not used, so a
/// big-endian peer is understood whether or not it swaps its control messages before sending them.
std::endian order_of(std::span<const std::byte> message) {
  if (message.size() != message_size) {
    throw BadInput(
        fmt::format("a control message has {} bytes, not {}", message.size(), message_size));
  }
  const bool big = message[0] == std::byte{0} && message[3] != std::byte{0};
  return big ? std::endian::big : std::endian::little;
}

void lay_out_transaction(auto& io, auto& request, auto& test) {
  io.header();
  io.string(request.server, name_size);
  io.word(test.iterations);
  io.word(test.threads);
  io.word(test.endpoints_per_thread);
  io.skip(4);
  io.word(test.reserved_service_points);
  io.word(request.debug);
  io.word(test.validate);
  io.word(test.poll);
  io.word(request.qualifier);
  io.skip(4);
  io.string(request.adapter, name_size);
  io.word(request.qos);
}

void lay_out_step(auto& io, auto& step) {
  io.word(step.initiator);
  io.word(step.transfer);
  io.word(step.segments);
  io.word(step.segment_size);
  io.word(step.reap_late);
}

void lay_out_performance(auto& io, auto& request, auto& test) {
  io.header();
  io.string(request.server, name_size);
  io.string(request.adapter, name_size);
  io.word(request.qos);
  io.word(request.debug);
  io.word(test.poll);
  io.word(test.iterations);
  io.word(test.pipeline);
  io.word(test.operation.transfer);
  io.word(test.operation.segment_size);
  io.word(test.operation.segments);
  io.skip(4);
  io.word(request.qualifier);
}

void lay_out_quit(auto& io, auto& request) {
  io.string(request.server, name_size);
  io.string(request.adapter, name_size);
  io.word(request.debug);
  io.word(request.qos);
  io.word(request.qualifier);
}

void lay_out_repetition(auto& io, auto& test) {
  io.word(test.iterations);
  io.word(test.pipeline);
  io.word(test.poll);
  lay_out_step(io, test.operation);
}

void lay_out_stream(auto& io, auto& test) {
  lay_out_repetition(io, test);
  io.word(test.duration);
  io.word(test.streams);
  io.word(test.bidirectional);
}

void lay_out_pair(auto& io, auto& test) {
  io.word(test.duration);
  io.string(test.target, name_size);
}

void check_enumerators(const Operation& operation, Transfer highest = Transfer::send) {
  if (operation.initiator > Side::server) {
    throw BadInput(fmt::format("unknown initiator {}", static_cast<uint32_t>(operation.initiator)));
  }
  if (operation.transfer > highest) {
    throw BadInput(
        fmt::format("unknown operation type {}", static_cast<uint32_t>(operation.transfer)));
  }
}

Transaction decode_transaction(Reader& reader, Request& request) {
  Transaction test;
  lay_out_transaction(reader, request, test);
  const uint32_t count = reader.word();
  if (count > max_operations) {
    throw BadInput(fmt::format("{} operations; the limit is {}", count, max_operations));
  }
  std::vector<Operation> steps(count);
  for (Operation& step : steps) {
    lay_out_step(reader, step);
    check_enumerators(step);
  }

  const size_t added = test.steps().size();
  if (steps.size() >= added) test.operations.assign(steps.data(), steps.data() + count - added);
  if (test.steps() != steps) throw BadInput("validation needs its three closing sends");
  return test;
}

Performance decode_performance(Reader& reader, Request& request) {
  Performance test;
  lay_out_performance(reader, request, test);
  check_enumerators(test.operation);
  if (test.pipeline == default_pipeline) test.pipeline = 0;
  return test;
}

void encode_extension(const Plan& plan, Writer writer) {
  writer.long_word(extension_magic);
  if (const auto* stream = std::get_if<Stream>(&plan)) {
    writer.word(ExtensionCode::stream);
    lay_out_stream(writer, *stream);
  } else if (const auto* pair = std::get_if<PairTest>(&plan)) {
    writer.word(ExtensionCode::pair);
    lay_out_pair(writer, *pair);
  } else {
    writer.word(ExtensionCode::atomic);
    lay_out_repetition(writer, std::get<Performance>(plan));
  }
}

/// A reader of what follows the magic number, if the message has an extension.
std::optional<Reader> extension_of(std::span<const std::byte> message) {
  Reader reader(message.subspan(extension_offset), order_of(message));
  uint64_t magic = 0;
  reader.long_word(magic);
  return magic == extension_magic ? std::optional(reader) : std::nullopt;
}

Plan decode_extension(Reader reader) {
  const auto check_operation = [](const Operation& operation) {
    check_enumerators(operation, Transfer::compare_swap);
    if (operation.initiator != Side::client) throw BadInput("the client must initiate this test");
  };
  const uint32_t code = reader.word();
  switch (ExtensionCode{code}) {
    case ExtensionCode::atomic: {
      Performance test;
      lay_out_repetition(reader, test);
      check_operation(test.operation);
      if (!test.operation.is_atomic()) throw BadInput("the atomic test needs FA or CS");
      return test;
    }
    case ExtensionCode::stream: {
      Stream test;
      lay_out_stream(reader, test);
      check_operation(test.operation);
      return test;
    }
    case ExtensionCode::pair: {
      PairTest test;
      lay_out_pair(reader, test);
      return test;
    }
  }
  throw BadInput(fmt::format("unknown extension {}; the server's kdapltest is older", code));
}

/// The request as dapltest's fields give it.
Request with_placeholder(Request request) {
  request.plan = placeholder;
  return request;
}

struct Hello {
  std::endian byte_order;
  TestCode test;
};

Hello decode_hello(std::span<const std::byte> message) {
  Reader reader(message, order_of(message));
  const Hello hello{reader.header(), TestCode{reader.word()}};
  if (hello.test != TestCode::transaction && hello.test != TestCode::performance &&
      hello.test != TestCode::quit) {
    throw BadInput(fmt::format("unknown test type {}", static_cast<uint32_t>(hello.test)));
  }
  return hello;
}

}  // namespace

Message encode_hello(const Request& request) {
  if (is_extension(request.plan)) return encode_hello(with_placeholder(request));
  constexpr std::array codes{TestCode::transaction, TestCode::performance, TestCode::quit};
  Message message{};
  Writer writer(message, request.byte_order);
  writer.header();
  writer.word(codes.at(request.plan.index()));
  writer.word(demand_of(request.plan).endpoints);
  return message;
}

Message encode_command(const Request& request) {
  if (is_extension(request.plan)) {
    Message message = encode_command(with_placeholder(request));
    encode_extension(request.plan,
                     {std::span(message).subspan(extension_offset), request.byte_order});
    return message;
  }
  Message message{};
  Writer writer(message, request.byte_order);
  if (const auto* transaction = std::get_if<Transaction>(&request.plan)) {
    const std::vector<Operation> steps = transaction->steps();
    if (steps.size() > max_operations) throw BadInput("too many operations for one command");
    lay_out_transaction(writer, request, *transaction);
    writer.word(steps.size());
    for (const Operation& step : steps) lay_out_step(writer, step);
  } else if (const auto* performance = std::get_if<Performance>(&request.plan)) {
    Performance test = *performance;
    if (test.pipeline == 0) test.pipeline = default_pipeline;
    lay_out_performance(writer, request, test);
  } else {
    lay_out_quit(writer, request);
  }
  return message;
}

Message encode_reply(const Reply& reply) {
  Message message{};
  Writer writer(message, reply.byte_order);
  writer.header(reply.refusal.empty() ? version : refusal_version);
  writer.word(reply.first_qualifier);
  writer.string(reply.refusal, refusal_size);
  if (reply.extended) {
    Writer extension{std::span(message).subspan(extension_offset), reply.byte_order};
    extension.long_word(extension_magic);
    extension.long_word(reply.bytes_per_second);
  }
  return message;
}

void encode_key(const Key& key, std::endian order, std::span<std::byte> record) {
  Writer writer(record, order);
  writer.word(key.context);
  writer.long_word(key.address);
}

void encode_batch_end(const BatchEnd& end, std::span<std::byte> record) {
  Writer writer(record, std::endian::little);
  writer.long_word(end.operations);
  writer.word(end.last);
}

void check_hello(std::span<const std::byte> hello) { decode_hello(hello); }

Request decode_request(std::span<const std::byte> hello, std::span<const std::byte> command) {
  const auto [byte_order, test] = decode_hello(hello);
  const std::endian command_order = order_of(command);
  // The command to quit has no version of its own to go by.
  Reader reader(command, test == TestCode::quit ? order_of(hello) : command_order);
  Request request{.plan = Quit{}, .byte_order = byte_order};
  switch (test) {
    case TestCode::transaction: request.plan = decode_transaction(reader, request); break;
    case TestCode::performance: request.plan = decode_performance(reader, request); break;
    case TestCode::quit: lay_out_quit(reader, request); break;
  }
  if (test == TestCode::performance) {
    if (const auto extension = extension_of(command)) request.plan = decode_extension(*extension);
  }
  check(request.plan);
  return request;
}

Reply decode_reply(std::span<const std::byte> message) {
  Reader reader(message, order_of(message));
  Reply reply;
  if (Reader refusal = reader; refusal.word() == refusal_version) {
    reply.byte_order = refusal.word() != 0 ? std::endian::little : std::endian::big;
    refusal.skip(4);
    refusal.string(reply.refusal, refusal_size);
    if (!reply.refusal.empty()) return reply;
  }
  reply.byte_order = reader.header();
  reader.word(reply.first_qualifier);
  if (auto extension = extension_of(message)) {
    reply.extended = true;
    extension->long_word(reply.bytes_per_second);
  }
  return reply;
}

Key decode_key(std::span<const std::byte> record, std::endian order) {
  Reader reader(record, order);
  Key key;
  reader.word(key.context);
  reader.long_word(key.address);
  return key;
}

BatchEnd decode_batch_end(std::span<const std::byte> record) {
  Reader reader(record, std::endian::little);
  BatchEnd end;
  reader.long_word(end.operations);
  reader.word(end.last);
  return end;
}

}  // namespace kdapltest::wire
