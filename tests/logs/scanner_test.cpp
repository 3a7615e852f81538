#include "doctor/logs/scanner.h"

#include <gmock/gmock.h>

#include <functional>
#include <nlohmann/json.hpp>

#include "doctor/logs/patterns.h"
#include "probes/base/error.h"
#include "probes/base/file.h"
#include "probes/base/text.h"
#include "probes/base/units.h"

namespace rd {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const nlohmann::json& builtin_rows() {
  static const auto rows = nlohmann::json::parse(builtin_log_patterns()).at("rows");
  return rows;
}

std::vector<LogCause> scan(std::string_view log, size_t piece = kMiB) {
  LogScanner scanner(builtin_rows());
  for (size_t at = 0; at < log.size(); at += piece) scanner.feed(log.substr(at, piece));
  return scanner.finish();
}

Strings faults(const std::vector<LogCause>& causes) {
  Strings ids;
  for (const LogCause& cause : causes) {
    if (cause.severity != "note") ids.push_back(cause.id);
  }
  return ids;
}

// corpus/samples.txt: model-written logs, each under "== EXPECTED | title".
struct Sample {
  std::string heading;
  Strings lines;
  std::string expected() const { return words(heading)[1]; }
  std::string text() const { return join(lines, "\n"); }
};

std::vector<Sample> samples() {
  std::vector<Sample> all;
  const std::string file = read_file(RD_SOURCE_DIR "/tests/logs/corpus/samples.txt", kMiB);
  for (const std::string& line : split(trim(file), '\n')) {
    if (line.starts_with("== ")) {
      all.push_back({line, {}});
    } else {
      all.back().lines.push_back(line);
    }
  }
  return all;
}

TEST(LogScanner, PutsTheRightCauseFirstAndRaisesNoFalseAlarm) {
  ASSERT_GT(samples().size(), 60);
  for (const Sample& sample : samples()) {
    SCOPED_TRACE(sample.heading);
    const auto causes = scan(sample.text());
    if (sample.expected() == "harmless" || sample.expected() == "nothing") {
      EXPECT_THAT(faults(causes), ElementsAre());
      EXPECT_EQ(causes.empty(), sample.expected() == "nothing");
    } else {
      EXPECT_EQ(faults(causes).empty() ? "" : faults(causes)[0], sample.expected());
    }
  }
}

std::string as_utf16(std::string_view ascii) {
  std::string out = "\xff\xfe";
  for (const char c : ascii) out += {c, '\0'};
  return out;
}

TEST(LogScanner, SeesThroughWhatTerminalsAndForumsAdd) {
  using Dress = std::function<std::string(const std::string&)>;
  const std::vector<Dress> dresses{
      [](const std::string& line) { return line + "\r"; },
      [](const std::string& line) { return "> > `" + replace_all(line, "_", "\\_") + "`"; },
      [](const std::string& line) { return "Mar 03 09:12:44 box run[77]: [  12.5] " + line; },
      [](const std::string& line) { return replace_all(line, " ", "\x1b[0m \x1b[1;31m"); },
      [](const std::string& line) { return replace_all(line, " ", " #033[31m"); },
      [](const std::string& line) { return replace_all(line, " ", "\u00a0 "); },
      [](const std::string& line) { return replace_all(line, "\"", "&quot;"); },
      [](const std::string& line) { return " 40%|####  | 4/10\r" + line; },
  };
  for (const Sample& sample : samples()) {
    SCOPED_TRACE(sample.heading);
    const Strings plain = faults(scan(sample.text()));
    for (const Dress& dress : dresses) {
      std::string text;
      for (const std::string& line : sample.lines) text += dress(line) + "\n";
      EXPECT_EQ(faults(scan(text)), plain) << text;
    }
    EXPECT_EQ(faults(scan(as_utf16(sample.text()), /*piece=*/7)), plain);
  }
}

TEST(LogScanner, RanksSeveralCausesForAVagueMessage) {
  const auto causes = scan("RuntimeError: No HIP GPUs are available\n");
  for (const char* id : {"access.group", "container.devices", "env.devices-hidden"}) {
    EXPECT_THAT(faults(causes), Contains(id));
  }
  EXPECT_LT(causes[0].score, 50);
}

TEST(LogScanner, CountsLinesAndQuotesThemWithoutColourOrControlCodes) {
  std::string log = "amdgpu.ids: No such file or directory\r\n\r\n";
  for (int i = 0; i < 5; ++i) {
    log += "\x1b[31mGPU reset begin!\x1b[0m \x1b]0;title\a\b" + std::to_string(i) + "\r\n";
  }
  const auto causes = scan(log);
  EXPECT_EQ(causes.front().id, "gpu.hang");
  EXPECT_EQ(causes.front().count, 5);
  ASSERT_EQ(causes.front().quotes.size(), 3);
  EXPECT_EQ(causes.front().quotes[0].line, 3);
  EXPECT_EQ(causes.front().quotes[0].text, "GPU reset begin! \\x080");
  EXPECT_EQ(causes.back().id, "log.harmless");
  EXPECT_EQ(causes.back().severity, "note");
}

TEST(LogScanner, QuotesBothLinesOfACauseThatNeedsTwo) {
  const auto causes = scan("WSL environment detected.\nok\nhsa_init failed with 1008\n");
  ASSERT_EQ(causes[0].quotes.size(), 2);
  EXPECT_EQ(causes[0].quotes[0].line, 3);
  EXPECT_EQ(causes[0].quotes[1].line, 1);
}

TEST(LogScanner, FindsAMessageAnywhereInAnEndlessLine) {
  for (size_t before = 3500; before < 4200; before += 13) {
    const auto causes =
        scan(std::string(before, 'x') + " Found no NVIDIA driver " + std::string(9000, 'y'));
    ASSERT_EQ(causes.size(), 1);
    EXPECT_EQ(causes[0].count, 1);
    EXPECT_THAT(causes[0].quotes[0].text, HasSubstr("Found no NVIDIA driver"));
    EXPECT_LT(causes[0].quotes[0].text.size(), 320);
  }
}

TEST(LogScanner, FindsAMessageThatWasWrapped) {
  const auto causes = scan(
      "ImportError: /home/sam/venv/lib/libhiprtc.so: cannot enable\nexecutable stack as shared\n");
  ASSERT_THAT(faults(causes), ElementsAre("wheel.exec-stack"));
  EXPECT_EQ(causes[0].quotes[0].line, 1);
  EXPECT_THAT(causes[0].quotes[0].text, HasSubstr("cannot enable executable stack"));
}

TEST(LogPatterns, EveryRowHasASourceADateAndRegexesThatCompile) {
  for (const auto& row : builtin_rows()) {
    EXPECT_NE(row.value("source", ""), "") << row;
    EXPECT_THAT(row.value("date", ""), testing::MatchesRegex("20[0-9-]{8}")) << row;
  }
  for (logs::Pattern& pattern : logs::read_patterns(builtin_rows())) {
    // A regex that matches the empty line would decide nothing.
    EXPECT_EQ(pattern.regex.found_in(""), pattern.regex.empty());
    EXPECT_EQ(pattern.except.found_in(""), pattern.except.empty());
  }
}

TEST(LogPatterns, AMalformedRowIsNamed) {
  for (const auto& bad : std::vector<std::pair<std::string, std::string>>{
           {R"({})", "must be an array"},
           {R"([{"text": ["abc"]}])", "row 1: the text \"abc\" is too short"},
           {R"([{"text": ["abcdef"]}, {"with": ["x"]}])", "row 2: no earlier row is named x"},
           {R"([{"text": "abcdef"}])", "row 1"},
           {R"([{"text": ["abcdef"], "causes": {"a": 0}}])", "from 1 to 100"},
           {R"([{"text": ["abcdef"], "regex": "("}])", "is malformed"}}) {
    const auto use = [&] {
      LogScanner scanner(nlohmann::json::parse(bad.first));
      scanner.feed("abcdef");
      scanner.finish();
    };
    EXPECT_THAT(use, ThrowsMessage<InputError>(HasSubstr(bad.second)));
  }
}

}  // namespace
}  // namespace rd
