// The dated tables in env/data.
#pragma once

#include <map>

#include "probes/data.h"

namespace rd {

const std::map<std::string_view, std::string_view>& env_tables();

inline void load_env_table(const Data& data, std::string_view name,
                           const std::function<void(const nlohmann::json& rows)>& use) {
  data.load(name, env_tables().at(name), use);
}

}  // namespace rd
