// Why a call failed, and the log. Shared by the registry, the core and the providers.
#pragma once

#include <dat2/udat.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "dat/base/export.hpp"

namespace dat {

constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}
constexpr DAT_RETURN invalid_handle(DAT_RETURN_SUBTYPE which) {
  return error(DAT_INVALID_HANDLE, which);
}
constexpr DAT_RETURN invalid_parameter(DAT_RETURN_SUBTYPE which) {
  return error(DAT_INVALID_PARAMETER, which);
}
constexpr DAT_RETURN invalid_state(DAT_RETURN_SUBTYPE which) {
  return error(DAT_INVALID_STATE, which);
}
constexpr DAT_RETURN no_resources(DAT_RETURN_SUBTYPE which) {
  return error(DAT_INSUFFICIENT_RESOURCES, which);
}
constexpr DAT_RETURN not_supported() { return error(DAT_MODEL_NOT_SUPPORTED); }

/// The bits of DAT_DBG_TYPE and DAPL_DBG_TYPE.
enum class Topic : std::uint32_t {
  error = 0x01,
  warning = 0x02,
  connection = 0x08,
  endpoint = 0x10,  // each state change, with its cause
  setup = 0x20,     // dat.conf, plug-ins, opening and closing adapters
};

DAPPLE_EXPORT extern std::atomic<std::uint32_t> logged_topics;

inline bool logging(Topic topic) noexcept {
  return (logged_topics.load(std::memory_order_relaxed) & static_cast<std::uint32_t>(topic)) != 0;
}

// None of these allocates or changes errno, so each can report a lack of memory.

/// Writes "dapl: " and one line to the consumer's callback or stderr, if the topic is on.
[[gnu::cold, gnu::format(printf, 2, 3)]] DAPPLE_EXPORT void log(Topic topic, const char* format,
                                                                ...) noexcept;

/// For a connection that has failed. Consumers rely on the library to say why, so this goes to
/// stderr even when errors are not logged, a few lines at a time, unless the user has asked for
/// quiet.
[[gnu::cold, gnu::format(printf, 1, 2)]] DAPPLE_EXPORT void announce_failure(const char* format,
                                                                             ...) noexcept;

/// Makes the sentence this thread's last failure, logs it as an error and returns `code`.
/// Call it once for a failure, where the cause is known.
[[gnu::cold, gnu::format(printf, 2, 3)]] DAPPLE_EXPORT DAT_RETURN fail(DAT_RETURN code,
                                                                       const char* format,
                                                                       ...) noexcept;

/// Makes a sentence that was logged elsewhere this thread's last failure.
DAPPLE_EXPORT void set_last_failure(std::string_view sentence) noexcept;

/// Empty if nothing has failed on this thread. Valid until its next failure.
DAPPLE_EXPORT const char* last_failure() noexcept;

/// Text from a peer or a file, made safe to print.
DAPPLE_EXPORT std::string escaped(std::string_view text);

}  // namespace dat
