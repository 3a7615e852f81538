# What the rules need: fixes, described.
rd_library(rd_env channels.cpp containers.cpp remedies.cpp)
rd_embed(rd_env env_tables data/cards.json data/channels.json data/models.json data/training.json)
target_link_libraries(rd_env PUBLIC rd_probes)

# What acts and plans: setup, fix, plan, env and warmup.
rd_library(rd_toolkit
  change/boot.cpp change/boot_loader.cpp change/caller.cpp change/change.cpp change/draft.cpp
  change/journal.cpp change/planner.cpp memory_limit.cpp passthrough.cpp
  plan/fit.cpp plan/gguf.cpp plan/model.cpp plan/needs.cpp
  setup/installer.cpp setup/recipe.cpp setup/source.cpp setup/venv.cpp
  state.cpp variables.cpp warmup.cpp)
set_target_properties(rd_toolkit PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
target_link_libraries(rd_toolkit PUBLIC rd_env rd_spec)
