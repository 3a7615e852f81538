// Independent pieces of work, shared among a CPU's threads. A product that is split over threads
// waits for the slowest of them; a lane runs whole pieces on one thread, and takes the next when it
// is ready.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lens/engine/product.h"

namespace rd::lens {

struct Lane {
  Multiplier& multiplier;
  std::function<std::optional<int64_t>()> next;  // a piece's first item, until none is left
};

class Lanes {
 public:
  // `progress` hears the share done, on the calling thread. It may throw to stop the work.
  Lanes(int64_t count, std::function<void(double)> progress)
      : multipliers_(count), progress_(std::move(progress)) {}

  // Cuts `items` into pieces of `size` and calls `work` once for each lane. With few pieces there
  // is one lane, which has all the threads.
  void share(int64_t items, int64_t size, const std::function<void(const Lane&)>& work);

 private:
  std::vector<Multiplier> multipliers_;
  std::function<void(double)> progress_;
};

}  // namespace rd::lens
