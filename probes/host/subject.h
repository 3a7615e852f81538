// Whose view of the machine is judged, when it is not our own.
#pragma once

#include <map>
#include <optional>

#include "probes/host/host.h"

namespace rd {

struct Subject {
  Identity identity;
  std::map<std::string, std::string> variables;
  std::string root;  // where its / is, if not at ours
  std::optional<Service> service;
};

Subject own_subject();
// A running process. Throws InputError if there is none, or if we may not look at it.
Subject process_subject(int pid);
// Ourselves as a fresh login of `uid`: its groups and home, with our other variables. For sudo.
Subject user_subject(uint32_t uid);

// The errno that `who` would get for `wanted` (R_OK, W_OK) on a file, by its mode and its ACL.
int permission_error(const std::string& path, const Identity& who, int wanted);
std::optional<Group> look_up_group(uint32_t gid, const std::string& user);

}  // namespace rd
