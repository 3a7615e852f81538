// This process's place among those that torchrun or Slurm's srun started.
#pragma once

#include <cstdint>

namespace rd::lens {

struct Ranks {
  int64_t rank = 0;
  int64_t count = 1;
  int64_t local_rank = 0;  // on this machine
  int64_t local_count = 1;
};

// One rank of one without a launcher. Throws InputError if the variables make no sense.
Ranks launcher_ranks();

}  // namespace rd::lens
