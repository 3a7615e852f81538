// Builds the binary formats that the probes read, byte by byte, from their specifications.
#pragma once

#include <elf.h>
#include <zlib.h>
#include <zstd.h>

#include <nlohmann/json.hpp>

#include "probes/binary/elf.h"

namespace rd::test {

template <typename T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string plain_bundle(const Strings& targets, uint64_t code_bytes = 64) {
  Strings ids{"host-x86_64-unknown-linux-gnu-"};
  for (const std::string& target : targets) {
    ids.push_back((target == "amdgcnspirv" ? "hip-spirv64-amd-amdhsa-unknown-"
                                           : "hipv4-amdgcn-amd-amdhsa--") +
                  target);
  }
  constexpr uint64_t kCodeStart = 512;
  std::string bytes = "__CLANG_OFFLOAD_BUNDLE__" + raw<uint64_t>(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    bytes +=
        raw(kCodeStart + i * code_bytes) + raw(code_bytes) + raw<uint64_t>(ids[i].size()) + ids[i];
  }
  bytes.resize(kCodeStart + ids.size() * code_bytes);
  return bytes;
}

// `method` is 1 for zstd and 0 for zlib.
inline std::string compressed_bundle(const std::string& plain, uint16_t version, uint16_t method) {
  std::string packed(plain.size() + 1024, '\0');
  uLongf size = packed.size();
  if (method == 1) {
    size = ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 3);
  } else {
    compress(reinterpret_cast<Bytef*>(packed.data()), &size,
             reinterpret_cast<const Bytef*>(plain.data()), plain.size());
  }
  packed.resize(size);
  const std::string sizes = version == 1   ? raw<uint32_t>(plain.size())
                            : version == 2 ? raw<uint32_t>(24 + size) + raw<uint32_t>(plain.size())
                                           : raw<uint64_t>(32 + size) + raw<uint64_t>(plain.size());
  return "CCOB" + raw(version) + raw(method) + sizes + raw<uint64_t>(0) + packed;
}

inline std::string aligned(const Strings& bundles) {
  std::string bytes;
  for (const std::string& bundle : bundles) {
    bytes.resize((bytes.size() + 4095) / 4096 * 4096);
    bytes += bundle;
  }
  return bytes;
}

inline std::string msgpack(const nlohmann::ordered_json& json) {
  const std::vector<uint8_t> bytes = nlohmann::ordered_json::to_msgpack(json);
  return {bytes.begin(), bytes.end()};
}

inline std::string kpack_archive(const nlohmann::ordered_json& table) {
  return "KPAK" + raw<uint32_t>(1) + raw<uint64_t>(64) + std::string(48, '\0') + msgpack(table);
}

// A shared library with one segment that maps the whole file, and the given sections.
inline std::string elf_file(const Linkage& linkage,
                            std::map<std::string, std::string> sections = {},
                            const std::string& symbol = "") {
  constexpr uint64_t kAddress = 0x10000;
  std::string bytes(sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr), '\0');
  std::string& strings = sections[".dynstr"] = '\0' + symbol + '\0';
  std::string dynamic;
  const auto add = [&](int64_t tag, const std::string& text) {
    if (text.empty()) return;
    dynamic += raw(Elf64_Dyn{tag, {strings.size()}});
    strings += text + '\0';
  };
  for (const std::string& name : linkage.needed) add(DT_NEEDED, name);
  add(DT_SONAME, linkage.soname);
  add(DT_RPATH, linkage.rpath);
  add(DT_RUNPATH, linkage.runpath);

  std::string names(1, '\0');
  std::string table = raw(Elf64_Shdr{});
  const auto add_section = [&](const std::string& name, const std::string& content) {
    table += raw(Elf64_Shdr{static_cast<uint32_t>(names.size()), SHT_PROGBITS, 0, 0, bytes.size(),
                            content.size()});
    bytes += content;
    names += name + '\0';
  };
  for (const auto& [name, content] : sections) {
    if (name == ".dynstr") dynamic += raw(Elf64_Dyn{DT_STRTAB, {kAddress + bytes.size()}});
    add_section(name, content);
  }
  add_section("", std::string(names));
  const uint64_t dynamic_at = bytes.size();
  bytes += dynamic + raw(Elf64_Dyn{});
  const auto count = static_cast<uint16_t>(sections.size() + 2);
  const Elf64_Ehdr header{{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, 1},
                          ET_DYN,
                          EM_X86_64,
                          1,
                          0,
                          sizeof(Elf64_Ehdr),
                          bytes.size(),
                          0,
                          sizeof(Elf64_Ehdr),
                          sizeof(Elf64_Phdr),
                          3,
                          sizeof(Elf64_Shdr),
                          count,
                          static_cast<uint16_t>(count - 1)};
  const std::string head =
      raw(header) + raw(Elf64_Phdr{PT_LOAD, PF_R, 0, kAddress, 0, bytes.size()}) +
      raw(Elf64_Phdr{PT_DYNAMIC, PF_R, dynamic_at, 0, 0, bytes.size() - dynamic_at}) +
      raw(Elf64_Phdr{PT_GNU_STACK, linkage.exec_stack ? 7U : 6U});
  return bytes.replace(0, head.size(), head) + table;
}

}  // namespace rd::test
