#include "lens/spec/commands.h"

namespace rd::lens {

void add_commands(CLI::App& /*app*/, Request& /*request*/) {}

}  // namespace rd::lens
