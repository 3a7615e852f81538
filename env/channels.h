// Where the right torch for a set of GPUs comes from (data/channels.json), and how to install it.
#pragma once

#include "env/fix.h"
#include "probes/facts.h"

namespace rd {

struct Channel {
  std::string name;
  std::string index;
  bool device_extras = false;  // GPU code comes as torch[device-gfxN]
  bool prerelease = false;
  Targets archs;  // none: the CPU build
};

class Channels {
 public:
  explicit Channels(const Data& data = {});

  // The first that has every one of `archs`; the CPU channel for none. Null if no channel does.
  const Channel* choose(const Targets& archs) const;
  // For a GPU that cannot be identified, as under WSL.
  const Channel& usual() const { return channels_.front(); }
  // Where an installed torch came from, as its layout and version tell.
  std::string index_of(const Torch& torch, const PythonEnvironment& python) const;

 private:
  std::vector<Channel> channels_;
};

// The hardware targets of the GPUs that work would run on.
Targets wanted_archs(const Facts& facts);

// What follows `pip install`. The index is the only one: beside PyPI, PyPI's CUDA torch would win.
Strings install_arguments(const Channel& channel, const Targets& archs, const Strings& packages);

// `pip VERB ...` for this environment: through uv when it has no pip of its own.
std::string pip_command(const PythonEnvironment& python, const std::string& verb,
                        const Strings& arguments);

// Replaces the environment's torch, if any, with the one for these GPUs.
Fix install_torch(const Facts& facts, const Channels& channels);
// Installs `requirements` from the index that the present torch came from.
Fix install_beside_torch(const Facts& facts, const Channels& channels, const Strings& requirements,
                         bool reinstall = false);

}  // namespace rd
