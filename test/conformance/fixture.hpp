// What every test starts from. The name of a test suite is the feature under which it is reported.
#pragma once

#include <dat2/udat.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "test/conformance/features.hpp"
#include "test/support/connection.hpp"

namespace conformance {

using namespace support;
using namespace std::chrono_literals;

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;

/// How long to watch for what must not happen. A slow machine can hide a fault, never invent one.
constexpr Duration glance = 30ms;

constexpr DAT_COMPLETION_FLAGS no_flags = DAT_COMPLETION_DEFAULT_FLAG;
constexpr DAT_CLOSE_FLAGS abrupt = DAT_CLOSE_ABRUPT_FLAG;
constexpr DAT_CLOSE_FLAGS graceful = DAT_CLOSE_GRACEFUL_FLAG;

const std::string& adapter_name();
void set_adapter_name(std::string name);

/// Ends the test as skipped.
[[noreturn]] void skip(const std::string& reason);
void require(const Feature& feature, const Adapter& adapter);

void expect_code(DAT_RETURN actual, DAT_RETURN expected, Where where = {});
/// For errors whose subtype DAT leaves open.
void expect_type(DAT_RETURN actual, DAT_RETURN_TYPE expected, Where where = {});
void expect_state(const Endpoint& endpoint, DAT_EP_STATE expected, Where where = {});
/// The next completions have this status, and the cookies from `first` upwards.
void expect_completions(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_STATUS status, std::uint64_t first,
                        std::uint64_t count, Where where = {});
/// A transport may pad private data, so only its start is compared.
void expect_private_data(const void* data, DAT_COUNT size, std::string_view expected,
                         Where where = {});
/// In numbers, without the port.
std::string host_of(const sockaddr* address);
/// The addresses name one host, whatever their ports.
void expect_same_host(const sockaddr* actual, const sockaddr* expected, Where where = {});

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where = {});
DAT_EVD_PARAM query_evd(DAT_EVD_HANDLE evd, Where where = {});
DAT_RETURN post_software_event(DAT_EVD_HANDLE evd, void* pointer = nullptr);

/// Gives an endpoint that the provider made its PZ, and the EVDs that `endpoint` names.
void complete(const Endpoint& endpoint, DAT_PZ_HANDLE pz, Where where = {});

/// An address of the adapter on which nothing listens.
Address unused_address(Adapter& adapter);
/// The address with its qualifier as its port, as the "common" calls take it.
Address with_port(Address address);
DAT_COMM stream_protocol(const Adapter& adapter);

/// Zeroed memory that starts a page. Linux lets an RDMA device count from zero only there.
Bytes page_aligned(Adapter& owner, std::size_t size);

/// Lets a peer's RDMA read what the CPU wrote, as DAT asks of a portable consumer.
void publish(const Adapter& owner, const Buffer& buffer, Where where = {});

/// One open IA.
class OneSide : public testing::Test {
 protected:
  void require(const Feature& feature) const { conformance::require(feature, side); }

  Adapter side{adapter_name()};
};

/// Two open IAs. `client` and `server` exist once the test has called prepare() or connect().
class TwoSides : public testing::Test {
 protected:
  void require(const Feature& feature) const { conformance::require(feature, client_side); }
  [[nodiscard]] bool has(const Feature& feature) const {
    return feature.advertised_by(client_side);
  }

  /// Makes a new pair of endpoints, unconnected.
  void prepare(const DAT_EP_ATTR& client_attributes = modest_attributes(),
               const DAT_EP_ATTR& server_attributes = modest_attributes(), Where where = {});
  /// Connects the endpoints that exist.
  void establish(Where where = {});
  /// Does both.
  void connect(const DAT_EP_ATTR& client_attributes = modest_attributes(),
               const DAT_EP_ATTR& server_attributes = modest_attributes(), Where where = {});

  /// Sends a checked message from client to server. It shows that the connection works, and that
  /// the client's earlier writes have landed.
  void exchange(Where where = {});

  /// The client's oldest request was a send or a write that the server refuses. It may still count
  /// as done, as on iWARP, but the connection ends on both sides.
  void expect_refused(Where where = {});
  /// As expect_refused, for a read or an atomic, which must fail.
  void expect_access_error(Where where = {});

  Adapter client_side{adapter_name()};
  FarAdapter server_side{adapter_name()};
  Endpoint client;
  Endpoint server;

 private:
  void expect_broken(Where where);
};

}  // namespace conformance
