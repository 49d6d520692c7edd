#include "test/conformance/fixture.hpp"

#include <netdb.h>
#include <unistd.h>

#include <array>

namespace conformance {
namespace {

std::string& adapter_under_test() {
  static std::string name;
  return name;
}

void complain(const std::string& expected, const std::string& actual, Where where) {
  GTEST_MESSAGE_AT_(where.file, where.line, ("expected " + expected + ", got " + actual).c_str(),
                    testing::TestPartResult::kNonFatalFailure);
}

std::string describe_with_cause(DAT_RETURN code) {
  const char* cause = last_failure();
  const bool has_cause = (code & DAT_CLASS_ERROR) != 0 && cause != nullptr && *cause != '\0';
  return describe(code) + (has_cause ? std::string(": ") + cause : "");
}

}  // namespace

std::string host_of(const sockaddr* address) {
  if (address == nullptr) return "no address";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> text{};
  const int problem =
      getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return problem == 0 ? text.data() : "an address of family " + std::to_string(address->sa_family);
}

const std::string& adapter_name() { return adapter_under_test(); }
void set_adapter_name(std::string name) { adapter_under_test() = std::move(name); }

void skip(const std::string& reason) {
  [&reason] { GTEST_SKIP() << reason; }();
  // GoogleTest takes this exception to mean that the outcome is already recorded.
  throw testing::AssertionException({testing::TestPartResult::kSkip, nullptr, 0, reason.c_str()});
}

void require(const Feature& feature, const Adapter& adapter) {
  if (!feature.advertised_by(adapter)) skip(std::string("not advertised: ") + feature.name);
}

void expect_code(DAT_RETURN actual, DAT_RETURN expected, Where where) {
  if (actual != expected) complain(describe(expected), describe_with_cause(actual), where);
}

void expect_type(DAT_RETURN actual, DAT_RETURN_TYPE expected, Where where) {
  if (DAT_GET_TYPE(actual) == static_cast<DAT_RETURN>(expected)) return;
  complain(describe(error(expected)), describe_with_cause(actual), where);
}

void expect_state(const Endpoint& endpoint, DAT_EP_STATE expected, Where where) {
  const DAT_EP_STATE actual = endpoint.state(where);
  if (actual != expected) complain("state " + describe(expected), describe(actual), where);
}

void expect_completions(DAT_EVD_HANDLE evd, DAT_DTO_COMPLETION_STATUS status, std::uint64_t first,
                        std::uint64_t count, Where where) {
  for (std::uint64_t id = first; id < first + count; ++id) {
    const std::uint64_t actual = next_completion(evd, status, where).user_cookie.as_64;
    if (actual == id) continue;
    throw Failure("expected cookie " + std::to_string(id) + ", got " + std::to_string(actual),
                  where);
  }
}

void expect_private_data(const void* data, DAT_COUNT size, std::string_view expected, Where where) {
  const std::string_view actual(static_cast<const char*>(data),
                                data != nullptr && size > 0 ? static_cast<std::size_t>(size) : 0);
  if (actual.starts_with(expected)) return;
  complain("private data " + testing::PrintToString(std::string(expected)),
           testing::PrintToString(std::string(actual)), where);
}

void expect_same_host(const sockaddr* actual, const sockaddr* expected, Where where) {
  if (host_of(actual) != host_of(expected)) complain(host_of(expected), host_of(actual), where);
}

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where) {
  DAT_CR_PARAM param{};
  must(dat_cr_query(request, DAT_CR_FIELD_ALL, &param), where);
  return param;
}

DAT_EVD_PARAM query_evd(DAT_EVD_HANDLE evd, Where where) {
  DAT_EVD_PARAM param{};
  must(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param), where);
  return param;
}

DAT_RETURN post_software_event(DAT_EVD_HANDLE evd, void* pointer) {
  DAT_EVENT event{.event_number = DAT_SOFTWARE_EVENT};
  event.event_data.software_event_data.pointer = pointer;
  return dat_evd_post_se(evd, &event);
}

void complete(const Endpoint& endpoint, DAT_PZ_HANDLE pz, Where where) {
  constexpr DAT_EP_PARAM_MASK fields = DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                                       DAT_EP_FIELD_REQUEST_EVD_HANDLE |
                                       DAT_EP_FIELD_CONNECT_EVD_HANDLE;
  const DAT_EP_PARAM param{.pz_handle = pz,
                           .recv_evd_handle = endpoint.recv_evd,
                           .request_evd_handle = endpoint.request_evd,
                           .connect_evd_handle = endpoint.connect_evd};
  must(dat_ep_modify(endpoint.handle, fields, &param), where);
}

Address unused_address(Adapter& adapter) {
  const Listener listener = adapter.listen();
  must(dat_psp_free(listener.psp));
  must(dat_evd_free(listener.evd));
  return listener.address;
}

Address with_port(Address address) {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  address.host.sin6_port = htons(static_cast<in_port_t>(address.qualifier));
  return address;
}

DAT_COMM stream_protocol(const Adapter& adapter) {
  return {adapter.limits().ia_address_ptr->sa_family, SOCK_STREAM, IPPROTO_TCP};
}

Bytes page_aligned(Adapter& owner, std::size_t size) {
  const auto page = static_cast<std::size_t>(getpagesize());
  const Bytes room = owner.memory(size + page);
  return room.subspan(page - reinterpret_cast<std::uintptr_t>(room.data()) % page, size);
}

void publish(const Adapter& owner, const Buffer& buffer, Where where) {
  const DAT_LMR_TRIPLET segment = buffer.local();
  must(dat_lmr_sync_rdma_read(owner.ia(), &segment, 1), where);
}

void TwoSides::prepare(const DAT_EP_ATTR& client_attributes, const DAT_EP_ATTR& server_attributes,
                       Where where) {
  client = client_side.endpoint(client_attributes, where);
  server = server_side.endpoint(server_attributes, where);
}

void TwoSides::establish(Where where) { support::connect(client, server_side, server, where); }

void TwoSides::connect(const DAT_EP_ATTR& client_attributes, const DAT_EP_ATTR& server_attributes,
                       Where where) {
  prepare(client_attributes, server_attributes, where);
  establish(where);
}

void TwoSides::exchange(Where where) {
  constexpr std::uint64_t id = 0xec;
  constexpr std::size_t size = 24;
  const Buffer from = client_side.buffer(size, Adapter::all_rights, client.query().pz_handle);
  const Buffer into = server_side.buffer(size, Adapter::all_rights, server.query().pz_handle);
  from.fill(id);
  server.recv(into, id, 0, where);
  client.send(from, id, 0, where);
  expect_completions(server.recv_evd, DAT_DTO_SUCCESS, id, 1, where);
  expect_completions(client.request_evd, DAT_DTO_SUCCESS, id, 1, where);
  if (!into.holds(id)) complain("the bytes that were sent", "others", where);
  must(dat_lmr_free(from.lmr), where);
  must(dat_lmr_free(into.lmr), where);
}

void TwoSides::expect_refused(Where where) {
  next_completion(client.request_evd, where);
  expect_broken(where);
}

void TwoSides::expect_access_error(Where where) {
  // An iWARP device hears of a refusal only as the end of its connection.
  const DAT_DTO_COMPLETION_STATUS status = next_completion(client.request_evd, where).status;
  const bool is_right =
      has(feature::sends_wait) ? status == DAT_DTO_ERR_REMOTE_ACCESS : status != DAT_DTO_SUCCESS;
  if (!is_right) complain("status REMOTE_ACCESS", describe(status), where);
  expect_broken(where);
}

void TwoSides::expect_broken(Where where) {
  const DAT_EVENT_NUMBER client_event = next_ending(client.connect_evd, where);
  const DAT_EVENT_NUMBER server_event = next_ending(server.connect_evd, where);
  // Soft-iWARP ends a connection for an unknown key without telling either side why.
  if (has(feature::sends_wait) && client_event != DAT_CONNECTION_EVENT_BROKEN &&
      server_event != DAT_CONNECTION_EVENT_BROKEN) {
    complain("BROKEN on one side at least", "DISCONNECTED on both", where);
  }
  expect_state(client, DAT_EP_STATE_DISCONNECTED, where);
  expect_state(server, DAT_EP_STATE_DISCONNECTED, where);
}

}  // namespace conformance
