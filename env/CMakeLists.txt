rd_library(rd_env channels.cpp containers.cpp remedies.cpp)
rd_embed(rd_env env_tables data/channels.json)
target_link_libraries(rd_env PUBLIC rd_probes)
