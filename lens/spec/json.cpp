#include "lens/spec/json.h"

#include "lens/spec/format.h"
#include "probes/base/encoding.h"
#include "probes/base/file.h"
#include "probes/base/text.h"
#include "probes/base/units.h"

namespace rd::lens {
namespace {

// The library copies and prints values by recursion, so depth must be bounded.
void check_nesting(std::string_view text) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kDeepest) throw InputError("the JSON is nested too deeply");
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
}

}  // namespace

Json parse_json(std::string_view text, const std::string& source) {
  return reading(source, [&] {
    check_nesting(text);
    return Json::parse(text);
  });
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(decode_text(read_file(path, 256 * kMiB)), shown(path));
}

const Json& member(const Json& object, std::string_view key) {
  static const Json absent;
  const auto found = object.find(std::string(key));
  return found == object.end() ? absent : *found;
}

std::string excerpt(const Json& value) {
  constexpr size_t kLongest = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return printable(text.size() > kLongest ? text.substr(0, kLongest) + "..." : text);
}

std::string describe(const Json::exception& error) {
  const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse ..."
  return printable(message.substr(message.find(' ') + 1, 240));
}

}  // namespace rd::lens
