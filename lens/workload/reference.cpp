#include "lens/workload/reference.h"

#include <torch/csrc/autograd/autograd.h>

#include <cfloat>

#include "lens/workload/seeded.h"

namespace rd::lens {
namespace {

constexpr int64_t kProbes = 4;

double relative_error(const Tensor& found, const Tensor& expected) {
  return magnitude(found.to(at::kCPU, at::kDouble) - expected) / magnitude(expected);
}

}  // namespace

Reference::Reference(const Weights& weights, const Tokens& tokens, const LensSpan& span)
    : skip_first_(span.skip_first), probes_(seeded_normal({kProbes, weights.config.width}, 1001)) {
  const ModelConfig& config = weights.config;
  const int64_t source = span.sources.front();
  Model model(weights, {.type = at::kDouble, .stream = true});

  // Upwards, beside two copies that are nudged either way at every valid position.
  const Tensor direction = seeded_normal({config.width}, 1002);
  Tensor x = model.run(tokens, source, source + 1).back().repeat({3, 1, 1});
  const double step = std::cbrt(DBL_EPSILON) * valid(x).abs().median().item<double>();
  valid(x)[1].add_(direction, step);
  valid(x)[2].sub_(direction, step);
  std::map<int64_t, Tensor> inputs;
  for (int64_t layer = source + 1; layer <= span.target; ++layer) {
    inputs[layer] = x[0];
    x = run_block(config, model.block(layer, std::min(layer + 1, span.target)), x).output;
  }
  output_ = x.narrow(0, 0, 1);
  const Tensor slope = (valid(x)[1] - valid(x)[2]).mean(0) / (2 * step);

  // Downwards, with a graph of one block at a time: a real model is large in fp64.
  Tensor gradient = at::zeros({kProbes, x.size(1), config.width}, at::kDouble);
  valid(gradient).copy_(probes_.unsqueeze(1));
  for (int64_t layer = span.target; layer > source; --layer) {
    const Tensor input = inputs[layer].repeat({kProbes, 1, 1}).requires_grad_();
    const Tensor result = run_block(config, model.block(layer, layer - 1), input).output;
    gradient = torch::autograd::grad({result}, {input}, {gradient})[0];
  }
  probed_ = valid(gradient).mean(1);
  finite_difference_error_ = relative_error(probed_.mv(direction), probes_.mv(slope));
}

double Reference::output_error(const Tensor& target_output) const {
  return relative_error(valid(target_output), valid(output_));
}

double Reference::jacobian_error(const Tensor& jacobian) const {
  return relative_error(probes_.mm(jacobian.to(at::kCPU, at::kDouble)), probed_);
}

// Independent roundings add up like a random walk. A block rounds its results about 24 times each
// way, to `type`; its longest sum rounds mlp_width times, to fp32. The second term has the wider
// margin because it also covers a GPU's approximate exp and rsqrt.
double tolerance(const ModelConfig& config, at::ScalarType type) {
  const double fp32 = 0x1p-24;
  const double unit = type == at::kBFloat16 ? 0x1p-8 : fp32;
  return std::sqrt(config.layers) *
         (2 * unit * std::sqrt(24) + 16 * fp32 * std::sqrt(config.mlp_width));
}

}  // namespace rd::lens
