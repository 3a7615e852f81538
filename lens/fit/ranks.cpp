#include "lens/fit/ranks.h"

#include <cstdlib>
#include <optional>

#include "probes/base/error.h"
#include "probes/base/text.h"

namespace rd::lens {
namespace {

std::optional<int64_t> number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  const auto value = parse_integer<uint16_t>(text);
  if (!value) throw InputError(variable + ("=" + printable(text)) + " is not a rank or a count");
  return *value;
}

}  // namespace

Ranks launcher_ranks() {
  Ranks ranks;
  if (std::getenv("RANK") != nullptr && number_in("WORLD_SIZE")) {
    ranks = {number_in("RANK").value_or(0), *number_in("WORLD_SIZE"),
             number_in("LOCAL_RANK").value_or(0), number_in("LOCAL_WORLD_SIZE").value_or(1)};
  } else if (const auto tasks = number_in("SLURM_STEP_NUM_TASKS")) {
    // Not SLURM_NTASKS, which a batch script sees too, although it runs only once.
    const int64_t nodes = std::max<int64_t>(1, number_in("SLURM_STEP_NUM_NODES").value_or(1));
    ranks = {number_in("SLURM_PROCID").value_or(0), *tasks, number_in("SLURM_LOCALID").value_or(0),
             (*tasks + nodes - 1) / nodes};
  }
  if (ranks.rank >= ranks.count || ranks.local_count < 1) {
    throw InputError("the launcher's variables say rank " + std::to_string(ranks.rank) + " of " +
                     std::to_string(ranks.count) + ", which cannot be");
  }
  return ranks;
}

}  // namespace rd::lens
