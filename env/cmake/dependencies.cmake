# Libraries other than LibTorch. env/install.sh knows their package names.
find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(Threads REQUIRED)

# rd::NAME, from the static archive where there is one: the doctor must start on a machine whose
# shared libraries are in disorder.
function(rd_find_c_library name header library)
  find_path(RD_${name}_INCLUDE "${header}" REQUIRED)
  find_library(RD_${name}_LIBRARY NAMES "lib${library}.a" "${library}" REQUIRED)
  add_library(rd::${name} INTERFACE IMPORTED)
  target_include_directories(rd::${name} INTERFACE "${RD_${name}_INCLUDE}")
  target_link_libraries(rd::${name} INTERFACE "${RD_${name}_LIBRARY}")
endfunction()

rd_find_c_library(zstd zstd.h zstd)
rd_find_c_library(zlib zlib.h z)
rd_find_c_library(pcre2 pcre2.h pcre2-8)
target_compile_definitions(rd::pcre2 INTERFACE PCRE2_CODE_UNIT_WIDTH=8)
if(ROCM_DOCTOR_WORKLOAD)
  rd_find_c_library(utf8proc utf8proc.h utf8proc)
endif()
