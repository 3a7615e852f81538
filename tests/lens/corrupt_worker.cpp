// The worker on a torch whose SiLU backward kernel is wrong, as a miscompiled GPU kernel would be.
// fp64, which the reference uses, stays right unless CORRUPT_FP64 is set.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cstdlib>

#include "lens/worker.h"

namespace {

at::Tensor wrong_silu_backward(const at::Tensor& gradient, const at::Tensor& x) {
  const at::Tensor sigmoid = x.sigmoid();
  const at::Tensor right = sigmoid.add(x.mul(sigmoid).mul(sigmoid.neg().add(1)));
  const bool spared = x.scalar_type() == at::kDouble && std::getenv("CORRUPT_FP64") == nullptr;
  return gradient.mul(spared ? right : right.neg());
}

}  // namespace

int main(int argc, char** argv) {
  torch::Library kernels(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  kernels.impl("silu_backward", wrong_silu_backward);
  return rd::lens::worker_main(argc, argv);
}
