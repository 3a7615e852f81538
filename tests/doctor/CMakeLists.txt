rd_test(doctor_test
  SOURCES machine_rules_test.cpp memory_rules_test.cpp snapshot_test.cpp software_rules_test.cpp
          stages_test.cpp
  LIBRARIES rd_test_support)
add_dependencies(doctor_test rocm-doctor)
rd_fuzz(fuzz_snapshot SOURCE fuzz_snapshot.cpp CORPUS snapshots LIBRARIES rd_doctor)

rd_program(examples examples.cpp)
target_link_libraries(examples PRIVATE rd_test_support)
target_compile_options(examples PRIVATE -O0)

function(rd_command_test name)
  add_test(NAME ${name} COMMAND "${ROCM_DOCTOR_PYTHON}" -B -m pytest -q -ra -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800
                                          ENVIRONMENT "ROCM_DOCTOR_BIN=${PROJECT_BINARY_DIR}/bin")
endfunction()
rd_command_test(doctor.commands test_commands.py test_limits.py test_tools.py)
rd_command_test(doctor.outputs test_outputs.py)
rd_command_test(doctor.packages test_packages.py)
set_tests_properties(doctor.packages PROPERTIES LABELS packages PROCESSORS 2)
