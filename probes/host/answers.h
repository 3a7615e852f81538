// The kinds of question that a host answers, and the JSON form of each answer. This is the body of
// a snapshot: add kinds freely, but change an existing one only with a new snapshot version.
#pragma once

#include <nlohmann/json.hpp>

#include "probes/host/host.h"

namespace rd {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileStatus, directory, mode, uid, gid, size, changed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Identity, uid, groups, user, directory, glibc)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Group, name, lists_user)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DrmInfo, name, integrated, vram_bytes, gtt_bytes, mes_version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Service, program, first_argument, libraries)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Linkage, soname, needed, rpath, runpath, exec_stack)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceCode, targets, kpack_paths, uses_vmm)
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome::End, {{Outcome::End::kNotStarted, "not started"},
                                            {Outcome::End::kExited, "exited"},
                                            {Outcome::End::kSignalled, "signalled"},
                                            {Outcome::End::kTimedOut, "timed out"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outcome, end, code, out, err)

// Throws a JSON exception unless `answer` has the form of its kind. Unknown kinds pass.
inline void check_answer(std::string_view kind, const nlohmann::json& answer) {
  if (kind == "file" || kind == "resolve" || kind == "variable" || kind == "kernel_log" ||
      kind == "cached_library" || kind == "metadata") {
    answer.get<std::string>();
  }
  if (kind == "list" || kind == "kpack") answer.get<Strings>();
  if (kind == "open" || kind == "writable") answer.get<bool>();
  if (kind == "status") answer.get<FileStatus>();
  if (kind == "identity") answer.get<Identity>();
  if (kind == "group") answer.get<Group>();
  if (kind == "service") answer.get<Service>();
  if (kind == "drm") answer.get<DrmInfo>();
  if (kind == "linkage") answer.get<Linkage>();
  if (kind == "device_code") answer.get<DeviceCode>();
  if (kind == "child") answer.get<Outcome>();
}

}  // namespace rd
