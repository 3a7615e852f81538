# No LibTorch here: the doctor links these too.
rd_library(rd_spec
  config.cpp disk.cpp format.cpp hub.cpp json.cpp layout.cpp memory.cpp selection.cpp)
target_link_libraries(rd_spec PUBLIC rd_base nlohmann_json::nlohmann_json)

rd_library(rd_lens_commands commands.cpp)
target_link_libraries(rd_lens_commands PUBLIC rd_spec CLI11::CLI11)
