#include "doctor/cli/toolkit.h"

#include <iostream>

namespace rd {

void add_toolkit_commands(CLI::App& app, Action& action) {
  add_setup_command(app, action);
  add_fix_command(app, action);
  add_plan_command(app, action);
  add_env_command(app, action);
  add_warmup_command(app, action);
}

bool confirm(const std::string& question) {
  std::cerr << question << " [y/N] ";
  std::string answer;
  if (!std::getline(std::cin, answer)) {
    std::cerr << '\n';
    throw InputError("there was no answer, so nothing was changed; a script can pass --yes");
  }
  return matches_pattern(std::string(trim(answer)), "y?(es)");
}

void tell(const std::string& line) { std::cerr << printable(line) << '\n'; }

void write_change(Page& page, const Change& change, bool backwards) {
  for (const FileEdit& edit : change.edits) {
    for (const std::string& line : backwards ? unified_diff(edit.path, edit.after, edit.before)
                                             : unified_diff(edit.path, edit.before, edit.after)) {
      page.verbatim(4, line);
    }
  }
  for (const Strings& command : backwards ? change.undo_commands : change.commands) {
    page.command(4, (change.system ? "sudo " : "") + shell_join(command));
  }
  if (backwards && !change.environment.empty())
    page.text(4, "Put back the saved " + change.environment + ".");
}

}  // namespace rd
