#include "lens/engine/lanes.h"

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include <atomic>
#include <future>

namespace rd::lens {

void Lanes::share(int64_t items, int64_t size, const std::function<void(const Lane&)>& work) {
  constexpr int64_t kPiecesEach = 4;  // with fewer, lanes would idle through the last round
  const int64_t pieces = (items + size - 1) / size;
  const int64_t all = std::ssize(multipliers_);
  const int64_t count = pieces >= kPiecesEach * all ? all : 1;
  std::atomic<int64_t> taken = 0;
  const auto run = [&](int64_t lane) {
    const auto stop_the_others = c10::make_scope_exit([&] { taken = pieces; });
    work({multipliers_[lane], [&]() -> std::optional<int64_t> {
            const int64_t piece = std::min(taken++, pieces);
            if (lane == 0) progress_(static_cast<double>(piece) / static_cast<double>(pieces));
            return piece < pieces ? std::optional(piece * size) : std::nullopt;
          }});
  };
  if (count == 1) return run(0);

  const int threads = at::get_num_threads();
  const auto restore = c10::make_scope_exit([&] { at::set_num_threads(threads); });
  at::set_num_threads(1);
  std::vector<std::future<void>> others;
  for (int64_t lane = 1; lane < count; ++lane) {
    others.push_back(std::async(std::launch::async, [&, lane] {
      at::init_num_threads();  // OpenMP and MKL keep the setting for each thread
      run(lane);
    }));
  }
  run(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace rd::lens
