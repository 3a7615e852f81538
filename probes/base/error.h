// Exit codes, and the errors that end a command with one.
#pragma once

#include <stdexcept>
#include <string>

namespace rd {

enum ExitCode : int {
  kExitReady = 0,
  kExitBroken = 1,  // an error finding, or the job failed
  kExitUsage = 2,   // bad usage or bad input
  kExitNoGpu = 3,
  kExitUnknown = 4,  // a stage that was asked for could not run
  kExitBusy = 5,
};

// The user's input is at fault (exit 2). The message names the file or option and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Something that the job needs is not there, so it could not start (exit 4).
class UnavailableError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace rd
