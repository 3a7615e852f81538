rd_test(lens_tests SOURCES spec_test.cpp text_test.cpp LIBRARIES rd_lens_plain)
rd_fuzz(fuzz_lens_readers SOURCE fuzz_readers.cpp CORPUS samples/corpus LIBRARIES rd_lens_plain)

if(NOT ROCM_DOCTOR_WORKLOAD)
  return()
endif()
rd_program(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE rd_lens_plain)
rd_program(rocm-doctor-worker-corrupt corrupt_worker.cpp)
target_link_libraries(rocm-doctor-worker-corrupt PRIVATE rd_lens)
foreach(tool tokenize rocm-doctor-worker-corrupt)
  target_compile_options(${tool} PRIVATE -O0)
endforeach()

# Importing transformers takes seconds, so files share a process. Those that may have to skip get
# their own, which then reports the skip.
function(rd_pytest name)
  add_test(NAME ${name} COMMAND "${ROCM_DOCTOR_PYTHON}" -B -m pytest -c pytest.ini -q ${ARGN}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  # One thread: the models are small, and other tests may be running.
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "ROCM_DOCTOR_BIN=${PROJECT_BINARY_DIR}/bin;OMP_NUM_THREADS=1")
endfunction()

rd_pytest(lens.fit test_bad_input.py test_engines.py test_names.py test_ranks.py test_resume.py)
rd_pytest(lens.use test_readout.py test_tokenizer.py test_workload.py ../quant/test_quant.py)
rd_pytest(lens.page test_page.py)
rd_pytest(lens.real-model test_real_model.py)
rd_pytest(quant.other-loaders ../quant/test_other_loaders.py)
