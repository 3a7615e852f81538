// A value with its source, or the reason that it is unknown.
#pragma once

#include <cerrno>
#include <cstring>
#include <optional>
#include <string>

namespace rd {

// Reasons beside errno's own.
inline constexpr int kNotRecorded = -1;  // a snapshot did not make this read
inline constexpr int kGarbled = -2;      // it was read, and makes no sense

inline std::string describe_error(int error) {
  if (error == kNotRecorded) return "not recorded in the snapshot";
  return error == kGarbled ? "its content is garbled" : std::strerror(error);
}

template <typename T>
struct Fact {
  std::optional<T> value;
  std::string source;
  int error = ENOENT;  // 0 when there is a value

  explicit operator bool() const { return value.has_value(); }
  const T& operator*() const { return value.value(); }
  const T* operator->() const { return &value.value(); }
  T value_or(T fallback) const { return value ? *value : std::move(fallback); }

  // Known not to exist, which is not the same as unknown.
  bool absent() const { return !value && (error == ENOENT || error == ENOTDIR); }
  bool unknown() const { return !value && !absent(); }

  // `parse` returns an optional; an empty one makes the fact garbled.
  template <typename Parse>
  auto parsed(Parse parse) const {
    Fact<typename decltype(parse(*value))::value_type> out{std::nullopt, source, error};
    if (value && !(out.value = parse(*value))) out.error = kGarbled;
    return out;
  }
};

template <typename T>
Fact<T> known(T value, std::string source) {
  return {std::move(value), std::move(source), 0};
}

}  // namespace rd
