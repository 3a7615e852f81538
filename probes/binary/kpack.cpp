#include "probes/binary/kpack.h"

#include <nlohmann/json.hpp>

#include "probes/base/units.h"

namespace rd {
namespace {

// Takes one list of strings from the top level of a MessagePack map, and stops there: an archive's
// table goes on for megabytes.
class ListFinder : public nlohmann::json_sax<nlohmann::json> {
 public:
  static std::optional<Strings> find(std::string_view bytes, std::string_view key) {
    ListFinder finder(key);
    nlohmann::json::sax_parse(bytes.begin(), bytes.end(), &finder,
                              nlohmann::json::input_format_t::msgpack, /*strict=*/false);
    return finder.done_ ? std::optional(finder.found_) : std::nullopt;
  }

  bool key(string_t& name) override {
    inside_ = depth_ == 1 && name == key_;
    return true;
  }
  bool string(string_t& text) override {
    if (inside_) found_.push_back(text);
    return true;
  }
  bool start_object(size_t /*size*/) override { return ++depth_ < kDeepest; }
  bool start_array(size_t /*size*/) override { return ++depth_ < kDeepest; }
  bool end_object() override { return --depth_ > 0; }
  bool end_array() override {
    done_ = --depth_ == 1 && inside_;
    return !done_;
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int kDeepest = 16;
  explicit ListFinder(std::string_view key) : key_(key) {}

  std::string_view key_;
  Strings found_;
  int depth_ = 0;
  bool inside_ = false;
  bool done_ = false;
};

}  // namespace

std::optional<Strings> kpack_search_paths(std::string_view section) {
  return ListFinder::find(section, "kpack_search_paths");
}

// KPAK, u32 version, u64 offset of the table, which ends the file.
std::optional<Strings> kpack_targets(const Bytes& file) {
  const std::string header = file.read(0, 16);
  const auto table = value_at<uint64_t>(header, 8);
  if (!header.starts_with("KPAK") || !table) return std::nullopt;
  for (const uint64_t length : {4 * kKiB, 16 * kMiB}) {  // the list is normally near the start
    if (auto targets = ListFinder::find(file.read(*table, length), "gfx_arches")) return targets;
  }
  return std::nullopt;
}

}  // namespace rd
