# What needs no LibTorch is kept apart: it compiles quickly, and the fuzz targets link it.
rd_library(rd_lens_plain
  files/header.cpp files/pickle.cpp
  fit/ranks.cpp fit/workspace.cpp
  page/page.cpp
  read/results.cpp read/two_hop.cpp
  text/bpe.cpp text/csv.cpp text/pattern.cpp text/progress.cpp text/prompts.cpp text/steps.cpp
  text/table.cpp text/tokenizer.cpp
  quant_job.cpp)
rd_embed(rd_lens_plain lens_assets
  page/chart.js page/eval.html page/eval.js page/page.css page/page.html page/view.html page/view.js
  text/corpus.txt)
target_link_libraries(rd_lens_plain PUBLIC rd_quant_files PRIVATE rd::pcre2 rd::utf8proc)
# One unity file: the headers cost more than all of the code.
set_target_properties(rd_lens_plain PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

if(NOT ROCM_DOCTOR_WORKLOAD)
  return()
endif()
rd_library(rd_lens
  engine/attention.cpp engine/autograd.cpp engine/lanes.cpp engine/layerwise.cpp engine/mlp.cpp
  engine/product.cpp engine/pullback.cpp
  files/lens_file.cpp files/merge.cpp
  fit/fit.cpp fit/setup.cpp fit/sums.cpp
  model/block.cpp model/device.cpp model/model.cpp
  read/apply.cpp read/eval.cpp read/reader.cpp read/view.cpp
  workload/reference.cpp workload/seeded.cpp workload/workload.cpp
  worker.cpp)
target_link_libraries(rd_lens PUBLIC rd_lens_plain rd_quant)
set_target_properties(rd_lens PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

rd_program(rocm-doctor-worker main.cpp)
target_link_libraries(rocm-doctor-worker PRIVATE rd_lens)
