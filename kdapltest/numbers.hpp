// The numbers of a command line, with their units. Each function throws BadInput, naming `what`.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace kdapltest {

/// K, M and G are powers of 1000.
uint32_t parse_count(std::string_view what, std::string_view word, uint32_t least = 1,
                     uint32_t most = UINT32_MAX);

/// Bytes. K, M, G, KiB, MiB and GiB are powers of 1024, and kB, MB and GB powers of 1000.
uint64_t parse_size(std::string_view what, std::string_view word, uint64_t least, uint64_t most);

/// Seconds, which may have a fraction.
std::chrono::milliseconds parse_duration(std::string_view what, std::string_view word);

/// Bytes a second, from a rate that names its unit, such as 900Mbit or 1.1GB/s.
double parse_rate(std::string_view what, std::string_view word);

}  // namespace kdapltest
