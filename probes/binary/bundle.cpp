#include "probes/binary/bundle.h"

#include <zlib.h>
#include <zstd.h>

#include <array>
#include <memory>

#include "probes/base/text.h"
#include "probes/base/units.h"

namespace rd {
namespace {

constexpr std::string_view kPlainMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kCompressedMagic = "CCOB";
constexpr uint64_t kHeaderBytes = 16 * kKiB;  // room for about 250 targets
// zstd yields nothing until it has a whole block, which is at most 128 KiB.
constexpr uint64_t kFirstBlockBytes = 129 * kKiB;
constexpr uint64_t kSearchWindow = 8 * kKiB;  // bundles are aligned to 4 KiB
constexpr uint64_t kMostBytesSearched = 64 * kMiB;
// A library is compiled for one list of targets, and each compressed header costs a block's
// decoding. So stop once this many compressed bundles in a row have added nothing.
constexpr int kCompressedPatience = 32;

struct Bundle {
  uint64_t length = 0;  // at least this many bytes belong to it
  Strings targets;
};

// Plain: magic, u64 count, then per entry u64 offset, u64 size, u64 id length and the id.
std::optional<Bundle> parse_plain(std::string_view head) {
  const auto count = value_at<uint64_t>(head, kPlainMagic.size());
  if (!head.starts_with(kPlainMagic) || !count) return std::nullopt;
  Bundle bundle;
  uint64_t at = kPlainMagic.size() + 8;
  for (uint64_t i = 0; i < *count; ++i) {
    const auto entry = value_at<std::array<uint64_t, 3>>(head, at);
    if (!entry) return std::nullopt;
    const auto [offset, size, id_length] = *entry;
    at += sizeof *entry;
    if (id_length > head.size() - at || offset + size < offset) return std::nullopt;
    const std::string_view id = head.substr(at, id_length);
    at += id_length;
    bundle.length = std::max(bundle.length, offset + size);
    // hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-; the host's entry names no GPU.
    if (const size_t name = id.find("-gfx"); name != std::string_view::npos) {
      bundle.targets.emplace_back(id.substr(name + 1));
    } else if (id.ends_with("amdgcnspirv")) {
      bundle.targets.emplace_back("amdgcnspirv");
    }
  }
  bundle.length = std::max(bundle.length, at);
  return bundle;
}

std::string zstd_head(const std::string& packed, ZSTD_DCtx* context) {
  std::string head(kHeaderBytes, '\0');
  ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  ZSTD_outBuffer out{head.data(), head.size(), 0};
  ZSTD_decompressStream(context, &out, &in);  // an error leaves too little to parse
  head.resize(out.pos);
  return head;
}

std::string zlib_head(std::string packed) {
  std::string head(kHeaderBytes, '\0');
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) return {};
  stream.next_in = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(head.data());
  stream.avail_out = static_cast<uInt>(head.size());
  inflate(&stream, Z_SYNC_FLUSH);
  head.resize(stream.total_out);
  inflateEnd(&stream);
  return head;
}

// Compressed: magic, u16 version, u16 method, sizes and a hash, then one plain bundle. Versions 1,
// 2 and 3 have headers of 20, 24 and 32 bytes, and the first does not give its total size.
std::optional<Bundle> parse_compressed(const Bytes& file, uint64_t offset, ZSTD_DCtx* context) {
  const std::string header = file.read(offset, 32);
  const int version = value_at<uint16_t>(header, 4).value_or(0);
  const int method = value_at<uint16_t>(header, 6).value_or(0);
  if (version < 1 || version > 3 || method > 1) return std::nullopt;
  const uint64_t header_size = version == 1 ? 20 : version == 2 ? 24 : 32;
  const uint64_t total = version == 3   ? value_at<uint64_t>(header, 8).value_or(0)
                         : version == 2 ? value_at<uint32_t>(header, 8).value_or(0)
                                        : header_size;
  if (total < header_size) return std::nullopt;
  const uint64_t wanted =
      version == 1 ? kFirstBlockBytes : std::min(total - header_size, kFirstBlockBytes);
  const std::string packed = file.read(offset + header_size, wanted);
  std::optional<Bundle> bundle =
      parse_plain(method == 1 ? zstd_head(packed, context) : zlib_head(packed));
  if (bundle) bundle->length = total;
  return bundle;
}

}  // namespace

std::optional<std::set<std::string>> bundle_targets(const Bytes& file, uint64_t offset,
                                                    uint64_t size) {
  if (!file.holds(offset, size)) return std::nullopt;
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  // LLVM sizes the window to the bundle. Only the pages of the first block are ever touched.
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, 30);
  std::optional<std::set<std::string>> targets;
  const uint64_t end = offset + size;
  int fruitless = 0;
  for (uint64_t searched = 0;
       offset < end && searched < kMostBytesSearched && fruitless < kCompressedPatience;) {
    const std::string window =
        file.read(offset, std::min(kSearchWindow + kPlainMagic.size(), end - offset));
    const size_t plain = window.find(kPlainMagic);
    const size_t start = std::min(plain, window.find(kCompressedMagic));
    if (start == std::string::npos) {
      offset += kSearchWindow;
      searched += kSearchWindow;
      continue;
    }
    offset += start;
    const std::optional<Bundle> bundle = start == plain
                                             ? parse_plain(file.read(offset, kHeaderBytes))
                                             : parse_compressed(file, offset, context.get());
    if (!bundle || bundle->length > end - offset) {
      offset += kCompressedMagic.size();
      searched += kFirstBlockBytes;
      continue;
    }
    if (!targets) targets.emplace();
    const size_t before = targets->size();
    targets->insert(bundle->targets.begin(), bundle->targets.end());
    if (start != plain) fruitless = targets->size() == before ? fruitless + 1 : 0;
    offset += bundle->length;
  }
  return targets;
}

}  // namespace rd
