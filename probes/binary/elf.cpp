#include "probes/binary/elf.h"

#include <elf.h>

#include <vector>

#include "probes/base/units.h"
#include "probes/binary/bundle.h"
#include "probes/binary/kpack.h"

namespace rd {
namespace {

constexpr uint64_t kLongestString = 16 * kKiB;  // Nix and Spack write very long run paths
constexpr uint64_t kMostDynamicEntries = 4096;
constexpr uint64_t kLargestSymbolNames = 16 * kMiB;

std::optional<Elf64_Ehdr> read_header(const Bytes& file) {
  const auto header = value_at<Elf64_Ehdr>(file.read(0, sizeof(Elf64_Ehdr)), 0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB) {
    return std::nullopt;
  }
  return header;
}

template <typename Entry>
std::optional<std::vector<Entry>> read_table(const Bytes& file, uint64_t offset, uint64_t count) {
  const std::string bytes = file.read(offset, count * sizeof(Entry));
  if (bytes.size() != count * sizeof(Entry)) return std::nullopt;
  std::vector<Entry> table(count);
  if (count != 0) std::memcpy(table.data(), bytes.data(), bytes.size());
  return table;
}

std::string read_string(const Bytes& file, uint64_t offset) {
  std::string text = file.read(offset, 256);
  if (text.find('\0') == std::string::npos) text = file.read(offset, kLongestString);
  return text.substr(0, text.find('\0'));
}

// Whether the dynamic symbols' names include `symbol`. The linker may store a name as the tail of a
// longer one, so only its end is anchored.
bool names_symbol(const Bytes& file, const Elf64_Shdr& names, const std::string& symbol) {
  const std::string wanted = symbol + '\0';
  constexpr uint64_t kStep = 64 * kKiB;
  for (uint64_t at = 0; at < std::min(names.sh_size, kLargestSymbolNames); at += kStep) {
    const uint64_t length = std::min(kStep + wanted.size(), names.sh_size - at);
    if (contains(file.read(names.sh_offset + at, length), wanted)) return true;
  }
  return false;
}

}  // namespace

std::optional<Linkage> read_linkage(const Bytes& file) {
  const auto header = read_header(file);
  if (!header) return std::nullopt;
  const auto segments = read_table<Elf64_Phdr>(file, header->e_phoff, header->e_phnum);
  if (!segments) return std::nullopt;

  Linkage linkage;
  linkage.exec_stack = header->e_machine == EM_X86_64;  // the default with no PT_GNU_STACK
  std::vector<Elf64_Dyn> dynamic;
  for (const Elf64_Phdr& segment : *segments) {
    if (segment.p_type == PT_LOAD && !file.holds(segment.p_offset, segment.p_filesz)) {
      return std::nullopt;  // cut short, as after a full disk
    }
    if (segment.p_type == PT_GNU_STACK) linkage.exec_stack = (segment.p_flags & PF_X) != 0;
    if (segment.p_type == PT_DYNAMIC && dynamic.empty()) {
      const uint64_t count = std::min(segment.p_filesz / sizeof(Elf64_Dyn), kMostDynamicEntries);
      dynamic = read_table<Elf64_Dyn>(file, segment.p_offset, count).value_or(dynamic);
    }
  }
  dynamic.erase(std::find_if(dynamic.begin(), dynamic.end(),
                             [](const Elf64_Dyn& entry) { return entry.d_tag == DT_NULL; }),
                dynamic.end());

  const auto table = std::find_if(dynamic.begin(), dynamic.end(),
                                  [](const Elf64_Dyn& entry) { return entry.d_tag == DT_STRTAB; });
  if (table == dynamic.end()) return linkage;  // linked statically
  const uint64_t address = table->d_un.d_ptr;
  const auto home = std::find_if(segments->begin(), segments->end(), [&](const Elf64_Phdr& s) {
    return s.p_type == PT_LOAD && address >= s.p_vaddr && address - s.p_vaddr < s.p_filesz;
  });
  if (home == segments->end()) return std::nullopt;
  const uint64_t strings = home->p_offset + (address - home->p_vaddr);
  for (const Elf64_Dyn& entry : dynamic) {
    const auto text = [&] { return read_string(file, strings + entry.d_un.d_val); };
    if (entry.d_tag == DT_NEEDED) linkage.needed.push_back(text());
    if (entry.d_tag == DT_SONAME) linkage.soname = text();
    if (entry.d_tag == DT_RPATH) linkage.rpath = text();
    if (entry.d_tag == DT_RUNPATH) linkage.runpath = text();
  }
  return linkage;
}

std::optional<DeviceCode> read_device_code(const Bytes& file) {
  const auto header = read_header(file);
  if (!header) return std::nullopt;
  const auto sections = read_table<Elf64_Shdr>(file, header->e_shoff, header->e_shnum);
  if (!sections || header->e_shstrndx >= sections->size()) return std::nullopt;
  const Elf64_Shdr& titles = (*sections)[header->e_shstrndx];
  const std::string names = file.read(titles.sh_offset, std::min(titles.sh_size, kMiB));
  const auto section = [&](std::string_view name) -> const Elf64_Shdr* {
    for (const Elf64_Shdr& s : *sections) {
      if (s.sh_type != SHT_NOBITS && s.sh_name < names.size() && name == &names[s.sh_name]) {
        return &s;
      }
    }
    return nullptr;
  };

  DeviceCode code;
  if (const Elf64_Shdr* reference = section(".rocm_kpack_ref")) {
    const auto paths = kpack_search_paths(
        file.read(reference->sh_offset, std::min(reference->sh_size, 64 * kKiB)));
    if (!paths) return std::nullopt;
    code.kpack_paths = *paths;
  } else if (const Elf64_Shdr* bundles = section(".hip_fatbin")) {
    const auto targets = bundle_targets(file, bundles->sh_offset, bundles->sh_size);
    if (!targets) return std::nullopt;
    code.targets = *targets;
  }
  const Elf64_Shdr* symbols = section(".dynstr");
  code.uses_vmm = code.any() && symbols != nullptr && names_symbol(file, *symbols, "hipMemCreate");
  return code;
}

}  // namespace rd
