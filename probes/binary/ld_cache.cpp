#include "probes/binary/ld_cache.h"

#include "probes/binary/bytes.h"

namespace rd {

// glibc's dl-cache.h: a 48-byte header with the count at 20, then 24-byte entries whose strings
// are offsets from the header. Before glibc 2.32 an older table precedes it.
std::optional<std::string> find_in_loader_cache(std::string_view cache, std::string_view soname) {
  struct Entry {
    uint32_t flags, name, path, unused;
    uint64_t hardware;
  };
  constexpr uint32_t kAbiMask = 0xff00;  // zero for 32-bit x86
  constexpr uint32_t kX32 = 0x0800;
  const size_t start = cache.find("glibc-ld.so.cache1.1");
  if (start == std::string_view::npos) return std::nullopt;
  cache.remove_prefix(start);
  const auto text = [&](uint32_t offset) {
    const std::string_view rest = cache.substr(std::min<size_t>(offset, cache.size()), 4096);
    return rest.substr(0, rest.find('\0'));
  };
  for (uint64_t i = 0; i < value_at<uint32_t>(cache, 20).value_or(0); ++i) {
    const auto entry = value_at<Entry>(cache, 48 + i * sizeof(Entry));
    if (!entry) break;
    const uint32_t abi = entry->flags & kAbiMask;
    if (abi != 0 && abi != kX32 && text(entry->name) == soname) {
      return std::string(text(entry->path));
    }
  }
  return std::nullopt;
}

}  // namespace rd
