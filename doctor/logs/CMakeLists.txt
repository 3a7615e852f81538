rd_library(rd_logs lines.cpp patterns.cpp ranking.cpp scanner.cpp)
rd_embed(rd_logs embedded_log_files logs.json)
target_link_libraries(rd_logs PUBLIC rd_base nlohmann_json::nlohmann_json PRIVATE rd::pcre2)
