#include "probes/base/units.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <map>

#include "probes/base/error.h"
#include "probes/base/text.h"

namespace rd {
namespace {

using UnitTable = std::map<std::string, long double>;

// A plain decimal and a unit from `units`. Signs, exponents and commas ("1,500") are refused.
uint64_t parse_quantity(std::string_view text, const UnitTable& units, long double most,
                        const std::string& kind, const std::string& advice) {
  const std::string_view typed = trim(text);
  const std::string number(typed.substr(0, typed.find_first_not_of("0123456789.")));
  const auto unit = units.find(lower(trim(typed.substr(number.size()))));
  const std::string quoted = "'" + printable(text) + "'";
  double value = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  if (error != std::errc() || end != number.data() + number.size() || unit == units.end()) {
    throw InputError(quoted + " is not a " + kind + ": " + advice);
  }
  const long double scaled = std::round(value * unit->second);
  if (scaled < 1) throw InputError(quoted + " is too small: a " + kind + " must be above zero");
  if (scaled > most) throw InputError(quoted + " is too large a " + kind);
  return static_cast<uint64_t>(scaled);
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  UnitTable units{{"b", 1}};
  long double binary = 1;
  long double decimal = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "ib"] = binary *= 1024;
    units[prefix + "b"] = decimal *= 1000;
  }
  return parse_quantity(text, units, 0x1p60L, "size",
                        "give a number and a unit, such as 64GiB, 1.5G or 120GB");
}

std::string format_size(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1023.95 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.1f", value);
  std::string number = digits.data();
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + " " + kUnits[unit];
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  const UnitTable units{{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}};
  constexpr long double kYear = 365 * 24 * 36e5;
  return std::chrono::milliseconds(parse_quantity(
      text, units, kYear, "duration", "give a number and a unit, such as 500ms, 30s or 5m"));
}

}  // namespace rd
