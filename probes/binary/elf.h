// What an ELF file asks of the loader, and which GPUs it holds code for. Reads headers only.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "probes/base/text.h"
#include "probes/binary/bytes.h"

namespace rd {

struct Linkage {
  std::string soname;
  Strings needed;
  std::string rpath;
  std::string runpath;
  bool exec_stack = false;
};

struct DeviceCode {
  std::set<std::string> targets;  // from the offload bundles in .hip_fatbin
  Strings kpack_paths;            // a split library's search patterns, relative to it
  bool uses_vmm = false;          // it imports hipMemCreate

  bool any() const { return !targets.empty() || !kpack_paths.empty(); }
};

// Both give nothing for a damaged file, or one that is not 64-bit little-endian ELF.
std::optional<Linkage> read_linkage(const Bytes& file);
std::optional<DeviceCode> read_device_code(const Bytes& file);

}  // namespace rd
