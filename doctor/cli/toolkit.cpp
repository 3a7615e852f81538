// `setup`, `fix`, `plan`, `env` and `warmup`.
#include "doctor/cli/cli.h"

namespace rd {

void add_toolkit_commands(CLI::App& /*app*/, Action& /*action*/) {}

}  // namespace rd
