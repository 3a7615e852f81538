// The rows of logs.json, and the index that finds all of their phrases in one pass over a line.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rd::logs {

// Compiled on first use, since most rows never meet their phrase.
class LazyRegex {
 public:
  explicit LazyRegex(std::string pattern = {}) : pattern_(std::move(pattern)) {}
  bool empty() const { return pattern_.empty(); }
  // Throws InputError if the pattern is malformed.
  bool found_in(std::string_view text);

 private:
  struct Compiled;
  std::string pattern_;
  std::shared_ptr<Compiled> compiled_;
};

// docs/explain.md describes the keys. A row without causes is a clue for other rows.
struct Pattern {
  std::vector<std::string> phrases;  // folded
  LazyRegex regex;
  LazyRegex except;
  std::vector<size_t> with;    // rows that must all have matched somewhere in the log
  std::vector<size_t> unless;  // rows none of which may have
  std::vector<std::pair<std::string, int>> causes;
  std::string severity;
  std::string meaning;
  std::string advice;
};

// Throws InputError, naming the row.
std::vector<Pattern> read_patterns(const nlohmann::json& rows);

// A hash table keyed by each phrase's first bytes: nearly free to build, unlike an automaton.
class PhraseIndex {
 public:
  static constexpr size_t kKeyBytes = 6;  // and so the shortest phrase
  static constexpr size_t kPadding = 8;   // readable bytes that must follow the searched text

  // Keeps views of the patterns' phrases.
  explicit PhraseIndex(const std::vector<Pattern>& patterns);

  // Calls found(row, begin, end) for each phrase in `text`.
  template <typename Found>
  void search(std::string_view text, const Found& found) const {
    for (size_t at = 0; at + kKeyBytes <= text.size(); ++at) {
      for (auto i = buckets_[bucket(text.data() + at)]; i != 0; i = entries_[i].next) {
        const Entry& entry = entries_[i];
        const size_t end = at + entry.phrase.size();
        if (end <= text.size() && text[end - 1] == entry.phrase.back() &&
            text.substr(at).starts_with(entry.phrase)) {
          found(entry.row, at, end);
        }
      }
    }
  }

 private:
  static constexpr int kBucketBits = 15;
  struct Entry {
    std::string_view phrase;
    size_t row;
    uint16_t next;  // 0 ends the chain
  };

  // Fibonacci hashing of the first kKeyBytes of a little-endian word.
  static size_t bucket(const char* bytes) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return (word << (8 * (sizeof word - kKeyBytes)) >> 8) * 0x9e3779b97f4a7c15 >>
           (64 - kBucketBits);
  }

  std::vector<uint16_t> buckets_;
  std::vector<Entry> entries_;
};

}  // namespace rd::logs
