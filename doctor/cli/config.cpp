#include "doctor/cli/config.h"

#include <set>
#include <sstream>

#include "probes/base/encoding.h"
#include "probes/base/error.h"
#include "probes/base/file.h"
#include "probes/base/text.h"
#include "probes/base/units.h"

namespace rd {
namespace {

// Older CLI11 cuts a line at a # inside quotes, and keeps a comment after a table's name. So
// comments go first, and a quoted # travels as a control code.
constexpr char kQuotedHash = '\x1f';

std::string without_comments(const std::string& text) {
  Strings lines = split(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"), '\n');
  for (std::string& line : lines) {
    char quote = 0;
    for (size_t i = 0; i < line.size(); ++i) {
      const char c = line[i];
      if (c == '#' && quote == 0) line.resize(i);
      if (c == '#' && quote != 0) line[i] = kQuotedHash;
      if (c == '\\' && quote == '"') ++i;
      if ((c == '"' || c == '\'') && (quote == 0 || quote == c)) quote = quote == 0 ? c : '\0';
    }
  }
  return join(lines, "\n");
}

void apply_item(const std::string& key, const Strings& values,
                const std::vector<CLI::App*>& commands) {
  const std::string name = "--" + replace_all(key, "_", "-");
  CLI::Option* option = commands.front()->get_option_no_throw(name);
  if (option == nullptr || name == "--config" || name == "--help")
    throw InputError("there is no such option");
  for (CLI::App* command : commands) {
    const CLI::Option* given = command->get_option_no_throw(name);
    const bool shorthand = name == "--format" && command->count("--json") > 0;
    if ((given != nullptr && given->count() > 0) || shorthand) return;
  }
  if (values.empty()) throw InputError("it has no value");  // or the check would silently lapse
  option->add_result(values);
  option->run_callback();
}

}  // namespace

void apply_config(const std::string& path, const std::vector<CLI::App*>& commands,
                  Strings& ignore) {
  // Text copied from a web page brings no-break spaces.
  std::istringstream text(
      without_comments(replace_all(decode_text(read_file(path, kMiB)), "\xc2\xa0", " ")));
  std::string key;
  std::set<std::string> seen;
  try {
    for (CLI::ConfigItem& item : CLI::ConfigTOML().from_config(text)) {
      if (item.name == "++" || item.name == "--") continue;  // CLI11's marks around a table
      key = item.fullname();
      std::erase_if(key, [](char c) { return c == '"' || c == '\''; });
      if (key.starts_with("check.") && key != "check.incomplete") key.erase(0, 6);
      for (std::string& value : item.inputs)
        std::replace(value.begin(), value.end(), kQuotedHash, '#');
      std::erase(item.inputs, "");
      if (!seen.insert(key).second) throw InputError("it is given twice");
      if (key == "ignore") {
        ignore.insert(ignore.end(), item.inputs.begin(), item.inputs.end());
      } else if (key.starts_with("ignore.")) {
        ignore.push_back(key.substr(7) + "=" + join(item.inputs, ", "));
      } else {
        apply_item(key, item.inputs, commands);
      }
    }
  } catch (const std::runtime_error& error) {
    throw InputError(printable(path + ": " + key.substr(0, 80) + ": " + error.what()));
  }
}

}  // namespace rd
