add_subdirectory(logs)

file(GLOB rule_sources CONFIGURE_DEPENDS rules/*.cpp)
rd_library(rd_rules case.cpp tables.cpp ${rule_sources})
rd_embed(rd_rules doctor_tables data/known.json)
target_link_libraries(rd_rules PUBLIC rd_env rd_logs)

rd_library(rd_doctor
  report/catalogue.cpp report/ci.cpp report/json.cpp report/markdown.cpp report/overview.cpp
  report/page.cpp report/report.cpp report/text.cpp explain.cpp filter.cpp fleet.cpp supervisor.cpp
  snapshot/diff.cpp snapshot/redact.cpp snapshot/scrub.cpp snapshot/snapshot.cpp
  worker/build.cpp worker/worker.cpp examine.cpp machine.cpp)
file(GLOB demos CONFIGURE_DEPENDS demos/*.json)
rd_embed(rd_doctor demo_files ${demos})
target_compile_definitions(rd_doctor PUBLIC RD_VERSION="${PROJECT_VERSION}")
target_link_libraries(rd_doctor PUBLIC rd_rules Threads::Threads)

include(cli/toolkit.cmake)
rd_program(rocm-doctor
  cli/check.cpp cli/cli.cpp cli/config.cpp cli/explain.cpp cli/main.cpp cli/manual.cpp
  cli/snapshot.cpp cli/summary.cpp cli/worker.cpp ${toolkit_sources})
set_target_properties(rocm-doctor PROPERTIES UNITY_BUILD_BATCH_SIZE 9)
target_link_libraries(rocm-doctor PRIVATE rd_doctor rd_lens_commands CLI11::CLI11)
if(NOT ROCM_DOCTOR_SANITIZE AND NOT ROCM_DOCTOR_FUZZ)
  # It needs only glibc. Our copy of the C++ runtime stays hidden from the HIP that we dlopen.
  target_link_options(rocm-doctor PRIVATE -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
endif()
