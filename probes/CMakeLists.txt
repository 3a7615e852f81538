add_subdirectory(base)

find_path(RD_DRM_INCLUDE amdgpu.h PATH_SUFFIXES libdrm REQUIRED)  # headers only: it is dlopened

rd_library(rd_host
  binary/bundle.cpp binary/elf.cpp binary/kpack.cpp binary/ld_cache.cpp
  host/drm.cpp host/host.cpp host/kernel_log.cpp host/live.cpp host/recorded.cpp host/subject.cpp
  data.cpp version.cpp)
target_include_directories(rd_host SYSTEM PRIVATE "${RD_DRM_INCLUDE}" "${RD_DRM_INCLUDE}/..")
target_link_libraries(rd_host
  PUBLIC rd_base nlohmann_json::nlohmann_json fmt::fmt-header-only
  PRIVATE rd::zstd rd::zlib ${CMAKE_DL_LIBS})

rd_library(rd_probes
  app.cpp code.cpp driver.cpp facts.cpp gpu.cpp kfd.cpp loader.cpp memory.cpp miopen.cpp system.cpp
  python/environment.cpp python/torch.cpp
  python/requirement.cpp visibility.cpp chips.cpp
  live/children.cpp live/hip.cpp live/live.cpp live/smi.cpp)
rd_embed(rd_probes probe_tables data/gpus.json)
target_link_libraries(rd_probes PUBLIC rd_host)
