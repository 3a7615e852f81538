// What the device's results are held against: fp64 on the CPU, itself checked by finite
// differences, which use no backward pass at all.
#pragma once

#include "lens/engine/engine.h"

namespace rd::lens {

// It knows a few random combinations of a Jacobian's rows, not all rows. A wrong entry anywhere
// shows in them, and a real model stays affordable.
class Reference {
 public:
  // `span` has one source layer.
  Reference(const Weights& weights, const Tokens& tokens, const LensSpan& span);

  // Relative errors, in the Frobenius norm.
  double finite_difference_error() const { return finite_difference_error_; }
  double output_error(const Tensor& target_output) const;
  double jacobian_error(const Tensor& jacobian) const;

  // Truncation leaves eps^(2/3) = 4e-11, times the model's third derivative.
  static constexpr double kFiniteDifferenceTolerance = 1e-6;

 private:
  Tensor valid(const Tensor& hidden) const { return hidden.slice(1, skip_first_, -1); }

  int64_t skip_first_;
  Tensor probes_;  // [few, width]
  Tensor probed_;  // probes @ Jacobian
  Tensor output_;  // of the target layer
  double finite_difference_error_;
};

// The relative error that rounding explains, for arithmetic in `type` through all of the blocks.
double tolerance(const ModelConfig& config, at::ScalarType type);

}  // namespace rd::lens
