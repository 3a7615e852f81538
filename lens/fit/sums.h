// The running sums of a fit. They live in the checkpoint alone, so they take no memory, and a
// prompt is either wholly in them or not at all.
#pragma once

#include <map>
#include <optional>

#include "lens/files/lens_file.h"
#include "probes/base/file.h"

namespace rd::lens {

// One prompt's Jacobians, until all are known to be good: on the device, or in a nameless file.
class Stage {
 public:
  // An empty `folder` keeps them on the device.
  Stage(int64_t width, const std::filesystem::path& folder);

  void put(int64_t layer, int64_t first_row, const Tensor& rows);
  // fp32, on the CPU.
  Tensor get(int64_t layer) const;

 private:
  int64_t width_;
  std::filesystem::path folder_;
  Descriptor file_;
  std::map<int64_t, uint64_t> offsets_;
  std::map<int64_t, Tensor> matrices_;
};

class Sums {
 public:
  // Resumes from `path` if it exists. Throws InputError if that is from another fit than `fresh`.
  Sums(std::filesystem::path path, LensHeader fresh);

  const LensHeader& header() const { return header_; }
  // The most that any of the last three prompts moved any layer's mean, relative to its size.
  std::optional<double> recent_change() const;

  // Throws, naming `place`, if a Jacobian is not finite; the sums are then as they were.
  void add(const Stage& stage, const std::string& place, bool last);
  void finish();

 private:
  std::filesystem::path path_;
  LensHeader header_;
};

// What keeps `found` from being part of the fit that `wanted` describes; empty if nothing does.
std::string difference_in_fit(const LensHeader& found, const LensHeader& wanted);

}  // namespace rd::lens
