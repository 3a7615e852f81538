// /etc/ld.so.cache: where the loader finds a library when no search path has it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rd {

// The path of the first 64-bit library called `soname`.
std::optional<std::string> find_in_loader_cache(std::string_view cache, std::string_view soname);

}  // namespace rd
