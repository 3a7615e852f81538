// --config: a command's long options, from a TOML file.
#pragma once

#include <CLI/CLI.hpp>

namespace rd {

// Keys are option names; a table [ignore] holds ids and their reasons. An option that was given to
// any of `commands` wins, except that ignored ids add up. Throws InputError, naming the file and
// key.
void apply_config(const std::string& path, const std::vector<CLI::App*>& commands,
                  std::vector<std::string>& ignore);

}  // namespace rd
