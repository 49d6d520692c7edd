#include "test/support/codes.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <span>
#include <string_view>

namespace support {
namespace {

std::string hex(unsigned value) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%#x", value);
  return text.data();
}

std::string pick(std::span<const char* const> names, unsigned index) {
  return index < names.size() ? names[index] : hex(index);
}

}  // namespace

void must(DAT_RETURN code, Where where) {
  if (code == DAT_SUCCESS) return;
  const char* cause = last_failure();
  const std::string detail = cause != nullptr && *cause != '\0' ? std::string(": ") + cause : "";
  throw Failure(describe(code) + detail, where);
}

const char* last_failure() {
  using Function = const char* (*)();
  static const auto function =
      reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, "dapple_last_failure"));
  return function != nullptr ? function() : nullptr;
}

std::string describe(DAT_RETURN code) {
  const char* type = nullptr;
  const char* subtype = nullptr;
  if (dat_strerror(code, &type, &subtype) != DAT_SUCCESS) return hex(code);
  return std::string(type) + (*subtype != '\0' ? "/" : "") + subtype + " (" + hex(code) + ")";
}

std::string describe(DAT_EVENT_NUMBER number) {
  switch (number) {
    case DAT_DTO_COMPLETION_EVENT: return "DTO_COMPLETION";
    case DAT_RMR_BIND_COMPLETION_EVENT: return "RMR_BIND_COMPLETION";
    case DAT_CONNECTION_REQUEST_EVENT: return "CONNECTION_REQUEST";
    case DAT_CONNECTION_EVENT_ESTABLISHED: return "ESTABLISHED";
    case DAT_CONNECTION_EVENT_PEER_REJECTED: return "PEER_REJECTED";
    case DAT_CONNECTION_EVENT_NON_PEER_REJECTED: return "NON_PEER_REJECTED";
    case DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR: return "ACCEPT_COMPLETION_ERROR";
    case DAT_CONNECTION_EVENT_DISCONNECTED: return "DISCONNECTED";
    case DAT_CONNECTION_EVENT_BROKEN: return "BROKEN";
    case DAT_CONNECTION_EVENT_TIMED_OUT: return "TIMED_OUT";
    case DAT_CONNECTION_EVENT_UNREACHABLE: return "UNREACHABLE";
    case DAT_ASYNC_ERROR_EVD_OVERFLOW: return "ASYNC_ERROR_EVD_OVERFLOW";
    case DAT_ASYNC_ERROR_IA_CATASTROPHIC: return "ASYNC_ERROR_IA_CATASTROPHIC";
    case DAT_ASYNC_ERROR_EP_BROKEN: return "ASYNC_ERROR_EP_BROKEN";
    case DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR: return "ASYNC_ERROR_PROVIDER_INTERNAL_ERROR";
    case DAT_SOFTWARE_EVENT: return "SOFTWARE_EVENT";
    case DAT_IB_EXTENSION_RANGE_BASE: return "IB_DTO_EVENT";
    default: return "event " + hex(number);
  }
}

std::string describe(DAT_DTO_COMPLETION_STATUS status) {
  static constexpr std::array names{"SUCCESS",          "FLUSHED",
                                    "LOCAL_LENGTH",     "LOCAL_EP",
                                    "LOCAL_PROTECTION", "BAD_RESPONSE",
                                    "REMOTE_ACCESS",    "REMOTE_RESPONDER",
                                    "TRANSPORT",        "RECEIVER_NOT_READY",
                                    "PARTIAL_PACKET",   "RMR_OPERATION_FAILED",
                                    "LOCAL_MM_ERROR"};
  return pick(names, status);
}

std::string describe(DAT_EP_STATE state) {
  static constexpr std::array names{"UNCONNECTED",
                                    "UNCONFIGURED_UNCONNECTED",
                                    "RESERVED",
                                    "UNCONFIGURED_RESERVED",
                                    "PASSIVE_CONNECTION_PENDING",
                                    "UNCONFIGURED_PASSIVE",
                                    "ACTIVE_CONNECTION_PENDING",
                                    "TENTATIVE_CONNECTION_PENDING",
                                    "UNCONFIGURED_TENTATIVE",
                                    "CONNECTED",
                                    "DISCONNECT_PENDING",
                                    "DISCONNECTED",
                                    "COMPLETION_PENDING"};
  return pick(names, state);
}

}  // namespace support
