// One adapter name, and how to open it: a line of dat.conf, or a built-in equivalent.
#pragma once

#include <cstdint>
#include <string>

#include "dat/registry/config_tokenizer.hpp"

namespace dat {

/// The second field of an entry, such as u2.0.
struct Api {
  enum class Family : char { user = 'u', kernel = 'k' };

  Family family;
  std::uint32_t major;
  std::uint32_t minor;

  bool operator==(const Api&) const = default;
};

inline constexpr Api udapl_2_0{Api::Family::user, 2, 0};
inline constexpr Api udapl_1_2{Api::Family::user, 1, 2};
inline constexpr Api kdapl_2_0{Api::Family::kernel, 2, 0};

inline std::string to_string(Api api) {
  return static_cast<char>(api.family) + std::to_string(api.major) + '.' +
         std::to_string(api.minor);
}

struct Entry {
  std::string name;
  Api api = udapl_2_0;
  bool thread_safe = true;
  bool is_default = true;
  std::string library;
  std::string instance_data;
  unsigned line = 0;  // where it starts in dat.conf; 0 if it is built in

  /// The device, interface, host name or address that the instance data starts with.
  [[nodiscard]] std::string target() const {
    const auto words = words_of(instance_data);
    return words.empty() ? std::string() : words.front();
  }

  /// Makes the verbs plug-in use its scm set-up. A provider is given nothing but the instance data,
  /// so the word goes there, after the device and the port.
  void select_scm() {
    const auto words = words_of(instance_data);
    if (!words.empty())
      instance_data = words[0] + ' ' + (words.size() > 1 ? words[1] : "0") + " scm";
  }

  bool operator==(const Entry&) const = default;
};

}  // namespace dat
