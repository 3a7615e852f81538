// From the lines that matched to a ranked list of causes.
#pragma once

#include <vector>

#include "doctor/logs/patterns.h"
#include "doctor/logs/scanner.h"

namespace rd::logs {

inline constexpr size_t kMostQuotes = 3;

// What one row matched.
struct Hits {
  uint64_t count = 0;
  uint64_t last_line = 0;
  std::vector<LogQuote> quotes;  // the first few
};

// `hits` has one entry for each pattern.
std::vector<LogCause> rank_causes(const std::vector<Pattern>& patterns,
                                  const std::vector<Hits>& hits);

}  // namespace rd::logs
