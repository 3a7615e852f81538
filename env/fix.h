// What to do about a finding.
#pragma once

#include "probes/base/text.h"

namespace rd {

struct Fix {
  std::string summary;
  // Ready to paste into a POSIX shell: machine text in them is quoted. A step that is no command,
  // such as a line for a configuration file, starts with "#".
  Strings commands = {};
  Strings needs = {};  // "root", "reboot", "relogin", "host" (outside the container), "bios"

  // This, then `next`.
  Fix& then(const Fix& next) {
    if (!next.summary.empty()) summary += (summary.empty() ? "" : " ") + next.summary;
    commands.insert(commands.end(), next.commands.begin(), next.commands.end());
    for (const std::string& need : next.needs) {
      std::erase(needs, need);
      needs.push_back(need);
    }
    return *this;
  }
};

}  // namespace rd
