#include "doctor/logs/ranking.h"

#include <algorithm>
#include <tuple>

namespace rd::logs {
namespace {

// Each further kind of message for a cause adds this share of its own score, within a limit that
// keeps a heap of vague symptoms below one message that names its cause.
constexpr int kSupportDivisor = 20;
constexpr int kMostSupport = 8;

void add_quote(std::vector<LogQuote>& quotes, const LogQuote& quote) {
  const bool known = std::ranges::any_of(quotes, [&](const LogQuote& other) {
    return other.line == quote.line || other.text == quote.text;
  });
  if (!known && quotes.size() < kMostQuotes) quotes.push_back(quote);
}

// Applies `with` and `unless`, which name only earlier rows. A row that holds has a count.
std::vector<Hits> rows_that_hold(const std::vector<Pattern>& patterns,
                                 const std::vector<Hits>& hits) {
  std::vector<Hits> held(patterns.size());
  const auto holds = [&](size_t row) { return held[row].count > 0; };
  for (size_t row = 0; row < patterns.size(); ++row) {
    const Pattern& pattern = patterns[row];
    if (!std::ranges::all_of(pattern.with, holds) || std::ranges::any_of(pattern.unless, holds)) {
      continue;
    }
    const Hits& own = pattern.phrases.empty() ? held[pattern.with.front()] : hits[row];
    if (own.count == 0) continue;
    Hits result{.count = own.count, .quotes = {own.quotes.front()}};
    for (const size_t clue : pattern.with) add_quote(result.quotes, held[clue].quotes.front());
    for (const LogQuote& quote : own.quotes) add_quote(result.quotes, quote);
    held[row] = std::move(result);
  }
  return held;
}

bool ranks_before(const LogCause& a, const LogCause& b) {
  const auto key = [](const LogCause& cause) {
    return std::tuple(cause.severity == "note", -cause.score, cause.quotes.front().line);
  };
  return key(a) < key(b);
}

// Joins what several rows say of one id; `parts` is ranked.
LogCause merge(const std::vector<const LogCause*>& parts) {
  LogCause cause = *parts.front();
  cause.quotes.clear();
  cause.count = 0;
  int support = 0;
  std::vector<uint64_t> lines;
  for (const LogCause* part : parts) {
    if (part->severity == "error") cause.severity = "error";
    // Rows that read the same line are one piece of evidence.
    if (std::ranges::find(lines, part->quotes.front().line) != lines.end()) continue;
    if (!lines.empty()) support += part->score / kSupportDivisor;
    lines.push_back(part->quotes.front().line);
    cause.count += part->count;
  }
  for (const LogQuote& quote : parts.front()->quotes) {
    if (cause.quotes.size() + 1 < kMostQuotes) add_quote(cause.quotes, quote);
  }
  for (size_t rank = 0; rank < kMostQuotes; ++rank) {
    for (const LogCause* part : parts) {
      if (rank < part->quotes.size()) add_quote(cause.quotes, part->quotes[rank]);
    }
  }
  cause.count = std::max<uint64_t>(cause.count, cause.quotes.size());
  cause.score = std::min(100, cause.score + std::min(support, kMostSupport));
  return cause;
}

}  // namespace

std::vector<LogCause> rank_causes(const std::vector<Pattern>& patterns,
                                  const std::vector<Hits>& hits) {
  const std::vector<Hits> held = rows_that_hold(patterns, hits);
  std::vector<LogCause> candidates;
  for (size_t row = 0; row < patterns.size(); ++row) {
    if (held[row].count == 0) continue;
    const Pattern& pattern = patterns[row];
    for (const auto& [id, score] : pattern.causes) {
      candidates.push_back({id, pattern.severity, pattern.meaning, pattern.advice, score,
                            held[row].count, held[row].quotes});
    }
  }
  std::ranges::stable_sort(candidates, ranks_before);

  std::vector<LogCause> causes;
  for (const LogCause& candidate : candidates) {
    if (candidate.severity == "note") {
      causes.push_back(candidate);
      continue;
    }
    std::vector<const LogCause*> parts;
    for (const LogCause& other : candidates) {
      if (other.id == candidate.id && other.severity != "note") parts.push_back(&other);
    }
    if (parts.front() == &candidate) causes.push_back(merge(parts));
  }
  std::ranges::stable_sort(causes, ranks_before);
  return causes;
}

}  // namespace rd::logs
