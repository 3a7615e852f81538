// The pages' files and the built-in corpus, by file name. CMake embeds them.
#pragma once

#include <map>
#include <string_view>

namespace rd {

const std::map<std::string_view, std::string_view>& lens_assets();

}  // namespace rd
