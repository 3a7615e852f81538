// The MLP acts on each position alone. Its Jacobian there is
//   down @ (sum over the input layers n of diag(slopes[n]) @ matrix[n]) - correction * unit^T,
// where the last term comes from the norm.
#include "lens/engine/pullback.h"
#include "lens/spec/memory.h"

namespace rd::lens {
namespace {

class MlpJacobian {
 public:
  explicit MlpJacobian(const Step& step)
      : multiplier_(step.multiplier),
        input_(step, step.block.mlp_norm, step.trace.mlp_in, step.block.mlp_in),
        down_(step.block.mlp_out.matrix(step.type())) {
    const Trace& trace = step.trace;
    const Tensor slope = activation_slope(step.config.activation, trace.before_activation);
    const Tensor slopes = trace.gated.defined()
                              ? at::stack({slope * trace.gated, trace.activated}, 2)
                              : slope.unsqueeze(2);
    slopes_ = (step.valid(slopes) * input_.gain.unsqueeze(2)).to(step.type());
    correction_ = (slopes_ * input_.slack.view_as(slopes_)).sum(1).mm(down_.t());
  }

  // Writes rows of the Jacobian at one position, from `first_row` on.
  void form(int64_t position, int64_t first_row, Tensor out) {
    const auto [rows, inner] = std::pair(out.size(0), down_.size(1));
    const int64_t width = out.size(1);
    const Tensor matrices = input_.matrix.view({-1, inner, width});
    if (!tile_.defined()) {
      const bool whole = Multiplier::splits(down_, rows, inner, width);
      const int64_t tile_rows = whole ? inner : std::min(inner, rows_per_chunk(down_, width));
      tile_ = large_buffer({tile_rows, width}, down_.options());
    }
    at::mul_out(out, correction_[position].narrow(0, first_row, rows).unsqueeze(1),
                -input_.unit[position].to(out.scalar_type()));
    for (int64_t first = 0; first < inner; first += tile_.size(0)) {
      const int64_t count = std::min(tile_.size(0), inner - first);
      const Tensor slopes = slopes_[position].narrow(1, first, count).unsqueeze(2);
      const Tensor parts = matrices.narrow(1, first, count);
      Tensor tile = tile_.narrow(0, 0, count);
      at::mul_out(tile, parts[0], slopes[0]);
      if (parts.size(0) == 2) tile.addcmul_(parts[1], slopes[1]);
      multiplier_.add(out, down_.narrow(0, first_row, rows).narrow(1, first, count), tile);
    }
  }

  // The plain order: through each matrix in turn.
  void add_pullback(const Tensor& carried) const {
    const Tensor inner = carried.to(down_.scalar_type()).matmul(down_);
    input_.add_pullback(carried, (inner.unsqueeze(2) * slopes_).flatten(2));
  }

 private:
  Multiplier& multiplier_;
  NormedInput input_;
  Tensor down_;        // [width, mlp_width]
  Tensor slopes_;      // [positions, input layers, mlp_width], with the norm's gain
  Tensor correction_;  // [positions, width]
  Tensor tile_;        // rows of the sum: few enough to stay in the cache, or all for a split
};

double share(int64_t done, int64_t all) {
  return static_cast<double>(done) / static_cast<double>(all);
}

}  // namespace

void start_at_mlp(const Step& step, const Tensor& carried, int64_t first_row) {
  MlpJacobian jacobian(step);
  for (int64_t position = 0; position < carried.size(1); ++position) {
    jacobian.form(position, first_row, carried.select(1, position));
    step.progress(share(position + 1, carried.size(1)));
  }
  carried.diagonal(first_row, 0, 2).add_(1);
}

void pull_back_mlp(const Step& step, const Tensor& carried) {
  MlpJacobian jacobian(step);
  const auto [rows, positions] = std::pair(carried.size(0), carried.size(1));
  const int64_t width = step.config.width;
  if (!should_form_mlp(step.config, rows)) {
    // With too few rows at once, reading the weights would take longer than multiplying by them.
    const int64_t chunk = std::max(rows_per_chunk(carried, positions * step.config.mlp_width),
                                   kProductRows / 8 / positions);
    for (int64_t first = 0; first < rows; first += chunk) {
      jacobian.add_pullback(carried.slice(0, first, first + chunk));
      step.progress(share(first, rows));
    }
    return;
  }
  const Tensor formed = large_buffer({width, width}, carried.options().dtype(step.type()));
  const Tensor before = large_buffer({rows, width}, formed.options());
  for (int64_t position = 0; position < positions; ++position) {
    jacobian.form(position, 0, formed);
    const Tensor here = carried.select(1, position);
    step.multiplier.add(here, before.copy_(here), formed);
    step.progress(share(position + 1, positions));
  }
}

}  // namespace rd::lens
