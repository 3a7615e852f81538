#include "doctor/logs/patterns.h"

#include <pcre2.h>

#include <array>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "doctor/logs/lines.h"
#include "probes/base/error.h"
#include "probes/base/text.h"

namespace rd::logs {
namespace {

using RowNames = std::map<std::string, size_t>;

std::vector<size_t> named_rows(const nlohmann::json& row, const char* key, const RowNames& names) {
  std::vector<size_t> rows;
  for (const std::string& name : row.value(key, Strings{})) {
    const auto found = names.find(name);
    if (found == names.end()) throw InputError("no earlier row is named " + printable(name));
    rows.push_back(found->second);
  }
  return rows;
}

Pattern read_pattern(const nlohmann::json& row, const RowNames& names) {
  Pattern pattern{.regex = LazyRegex(row.value("regex", "")),
                  .except = LazyRegex(row.value("except", "")),
                  .with = named_rows(row, "with", names),
                  .unless = named_rows(row, "unless", names),
                  .severity = row.value("severity", "error"),
                  .meaning = row.value("meaning", ""),
                  .advice = row.value("advice", "")};
  for (const std::string& phrase : row.value("text", Strings{})) {
    append_folded(phrase, pattern.phrases.emplace_back());
    if (pattern.phrases.back().size() < PhraseIndex::kKeyBytes) {
      throw InputError("the text \"" + printable(phrase) + "\" is too short");
    }
  }
  if (pattern.phrases.empty() && pattern.with.empty()) throw InputError("it needs text or with");
  for (const auto& [id, score] : row.value("causes", std::map<std::string, int>{})) {
    if (score < 1 || score > 100) throw InputError("a score must be from 1 to 100");
    pattern.causes.emplace_back(id, score);
  }
  if (!pattern.causes.empty() && pattern.meaning.empty()) throw InputError("it needs a meaning");
  if (pattern.severity != "error" && pattern.severity != "warning" && pattern.severity != "note") {
    throw InputError("severity must be error, warning or note");
  }
  return pattern;
}

}  // namespace

struct LazyRegex::Compiled {
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  uint64_t uses = 0;
};

bool LazyRegex::found_in(std::string_view text) {
  constexpr uint64_t kUsesBeforeJit = 20;
  if (!compiled_) {
    int error = 0;
    size_t offset = 0;
    auto compiled = std::make_shared<Compiled>();
    compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern_.data()),
                                       pattern_.size(), 0, &error, &offset, nullptr));
    if (!compiled->code) {
      std::array<PCRE2_UCHAR, 200> reason{};
      pcre2_get_error_message(error, reason.data(), reason.size());
      throw InputError("logs.json: the regex " + printable(pattern_) +
                       " is malformed: " + reinterpret_cast<const char*>(reason.data()));
    }
    compiled_ = std::move(compiled);
  }
  // Where the JIT is unavailable the interpreter carries on.
  if (++compiled_->uses == kUsesBeforeJit) {
    pcre2_jit_compile(compiled_->code.get(), PCRE2_JIT_COMPLETE);
  }
  return pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                     0, 0, compiled_->match.get(), nullptr) >= 0;
}

std::vector<Pattern> read_patterns(const nlohmann::json& rows) {
  if (!rows.is_array()) throw InputError("logs.json: rows must be an array");
  std::vector<Pattern> patterns;
  patterns.reserve(rows.size());
  RowNames names;
  for (const auto& row : rows) {
    const size_t index = patterns.size();
    try {
      patterns.push_back(read_pattern(row, names));
      if (row.contains("name") && !names.emplace(row["name"].get<std::string>(), index).second) {
        throw InputError("its name is taken");
      }
    } catch (const std::exception& error) {
      throw InputError("logs.json: row " + std::to_string(index + 1) + ": " + error.what());
    }
  }
  return patterns;
}

PhraseIndex::PhraseIndex(const std::vector<Pattern>& patterns)
    : buckets_(size_t{1} << kBucketBits), entries_(1) {
  for (size_t row = 0; row < patterns.size(); ++row) {
    for (const std::string& phrase : patterns[row].phrases) {
      if (entries_.size() > std::numeric_limits<uint16_t>::max()) {
        throw InputError("logs.json: too many phrases");
      }
      std::array<char, kPadding> key{};
      phrase.copy(key.data(), kKeyBytes);
      uint16_t& head = buckets_[bucket(key.data())];
      entries_.push_back({phrase, row, head});
      head = static_cast<uint16_t>(entries_.size() - 1);
    }
  }
}

}  // namespace rd::logs
