// Small string helpers, and the two ways that outside text is made safe: for a terminal and for a
// shell.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rd {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
// Keeps empty fields: "a,,b" has three.
Strings split(std::string_view text, char separator);
// The runs between white space.
Strings words(std::string_view text);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <typename Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string out;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) out += separator;
    out += part;
    first = false;
  }
  return out;
}

// The whole of `text`, less surrounding white space, as a number. Base 16 allows a leading 0x.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  text = trim(text);
  if (base == 16 && (text.starts_with("0x") || text.starts_with("0X"))) text.remove_prefix(2);
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Bytes in the UTF-8 character that starts `text`, or 0 if it is malformed.
size_t utf8_length(std::string_view text);
bool is_utf8(std::string_view text);
void append_utf8(std::string& out, char32_t code);

// One line of valid UTF-8: control codes, direction overrides and stray bytes become \xNN.
std::string printable(std::string_view text);
// One word for a POSIX shell, quoted only if it must be. Control codes use $'\xNN'.
std::string shell_quote(std::string_view word);
std::string shell_join(const Strings& arguments);

// Whether JSON text nests more than `levels` deep. nlohmann copies and prints values by recursion,
// so depth must be bounded, and its own depth callback makes parsing quadratic.
bool json_deeper_than(std::string_view text, int levels);

}  // namespace rd
