// Sizes and durations as users type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace rd {

inline constexpr uint64_t kKiB = 1ULL << 10;
inline constexpr uint64_t kMiB = 1ULL << 20;
inline constexpr uint64_t kGiB = 1ULL << 30;

// Case-blind, with an optional space: GB is 10^9 bytes, G and GiB are 2^30. A unit is required,
// because "64" could be any of them. Throws InputError.
uint64_t parse_size(std::string_view text);
// "48 GiB", "62.5 GiB", "512 MiB".
std::string format_size(uint64_t bytes);

// "500ms", "30s", "5m", "1h"; a bare number is seconds. Throws InputError.
std::chrono::milliseconds parse_duration(std::string_view text);

}  // namespace rd
