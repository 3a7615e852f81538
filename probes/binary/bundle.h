// Clang offload bundles, plain and compressed, as found in the ELF section .hip_fatbin.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "probes/binary/bytes.h"

namespace rd {

// The GPU targets of the bundles in a range of the file, or nothing if no bundle there is sound.
std::optional<std::set<std::string>> bundle_targets(const Bytes& file, uint64_t offset,
                                                    uint64_t size);

}  // namespace rd
