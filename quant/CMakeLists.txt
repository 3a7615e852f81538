# The files and the quantizer need no LibTorch; only the autograd function does.
rd_library(rd_quant_files
  interrupt.cpp model_files.cpp quantizer.cpp rows.cpp safetensors.cpp shard_writer.cpp)
target_link_libraries(rd_quant_files PUBLIC rd_spec Threads::Threads)

if(NOT ROCM_DOCTOR_WORKLOAD)
  return()
endif()
rd_library(rd_quant int8.cpp)
target_link_libraries(rd_quant PUBLIC rd_quant_files rd::torch)
