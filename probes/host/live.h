// The machine that we are running on. It only reads, apart from running the children it is given.
#pragma once

#include "probes/host/host.h"
#include "probes/host/subject.h"

namespace rd {

class LiveHost : public Host {
 public:
  LiveHost() : subject_(own_subject()), own_(true) {}
  // Someone else's view. Permissions are then worked out, since we cannot simply try.
  explicit LiveHost(Subject subject) : subject_(std::move(subject)), own_(false) {}

  int ask(const Question& question, nlohmann::json& answer) override;

 private:
  int ask_about_file(std::string_view kind, const std::string& path, nlohmann::json& answer) const;
  // Follows links inside the subject's root. Returns 0 or an errno.
  int follow(const std::string& path, std::string& resolved) const;
  // Where we find the subject's `path`.
  std::string locate(const std::string& path) const;

  Subject subject_;
  bool own_;
  std::optional<std::string> loader_cache_;
};

}  // namespace rd
