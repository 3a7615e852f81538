// kpack: the archives that hold a split library's GPU code, one for each target.
#pragma once

#include <optional>

#include "probes/base/text.h"
#include "probes/binary/bytes.h"

namespace rd {

// The patterns in a library's .rocm_kpack_ref section, such as ../.kpack/torch_@GFXARCH@.kpack.
std::optional<Strings> kpack_search_paths(std::string_view section);
// The targets that an archive's table of contents lists.
std::optional<Strings> kpack_targets(const Bytes& file);

}  // namespace rd
