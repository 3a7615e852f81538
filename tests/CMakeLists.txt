find_package(GTest REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")

# rd_test(NAME SOURCES ... LIBRARIES ...): a GoogleTest program.
function(rd_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  rd_program(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE RD_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                             RD_BINARY_DIR="${PROJECT_BINARY_DIR}")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endfunction()

# rd_fuzz(NAME SOURCE ... CORPUS DIR LIBRARIES ...): a libFuzzer target. As a test it reads the
# corpus, then a fixed number of seeded mutations of it.
function(rd_fuzz name)
  cmake_parse_arguments(ARG "" "SOURCE;CORPUS" "LIBRARIES" ${ARGN})
  rd_program(${name} ${ARG_SOURCE})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  if(ROCM_DOCTOR_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name} PRIVATE rd_fuzz_replay)
    add_test(NAME ${name} COMMAND ${name} "${ARG_CORPUS}"
             WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  endif()
endfunction()
rd_library(rd_fuzz_replay fuzz/replay.cpp)
target_link_libraries(rd_fuzz_replay PRIVATE rd_base)

rd_library(rd_test_support support/layouts.cpp support/machine.cpp)
target_link_libraries(rd_test_support PUBLIC rd_doctor)
target_compile_options(rd_test_support PRIVATE -O0)

find_package(benchmark REQUIRED)
rd_program(check_bench bench/check_bench.cpp)
target_link_libraries(check_bench PRIVATE benchmark::benchmark)

add_subdirectory(probes)
add_subdirectory(logs)
add_subdirectory(env)
add_subdirectory(doctor)
add_subdirectory(lens)
if(ROCM_DOCTOR_WORKLOAD)
  add_subdirectory(quant)
endif()
