#include "lens/text/csv.h"

#include "probes/base/error.h"

namespace rd::lens {

Strings take_csv_record(std::string_view& text, char separator) {
  Strings fields(1);
  size_t i = 0;
  for (; i < text.size() && text[i] != '\n'; ++i) {
    std::string& field = fields.back();
    if (text[i] == separator) {
      fields.emplace_back();
    } else if (text[i] != '"' || !trim(field).empty()) {
      field += text[i];
    } else {
      for (++i; text.substr(i, 1) != "\"" || text.substr(i, 2) == "\"\""; ++i) {
        if (i == text.size()) throw InputError("a quote is never closed");
        field += text[i];
        if (text[i] == '"') ++i;
      }
      const size_t after = text.find_first_not_of(' ', i + 1);
      if (after < text.size() && text[after] != separator && text[after] != '\n') {
        throw InputError("text follows a closing quote; write a quote inside a field as \"\"");
      }
    }
  }
  text.remove_prefix(std::min(i + 1, text.size()));
  return fields;
}

std::string csv_text(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  std::string field = (formula ? "'" : "") + std::string(text);
  if (field.find_first_of(",\"\r\n") == std::string::npos) return field;
  return '"' + replace_all(field, "\"", "\"\"") + '"';
}

}  // namespace rd::lens
