// The few functions of HIP, hiprtc and rocm-smi-lib that we call, declared here so that building
// needs no ROCm. Handles and structures are void pointers, and enums are
// ints. tests/probes/api_check.cpp holds each against the real headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rd::api {

using hipInit = int(unsigned);
using hipRuntimeGetVersion = int(int*);
using hipGetErrorName = const char*(int);
using hipGetDeviceCount = int(int*);
using hipSetDevice = int(int);
using hipDeviceGetName = int(char*, int, int);
using hipDeviceGetPCIBusId = int(char*, int, int);
using hipMemGetInfo = int(size_t*, size_t*);
using hipMalloc = int(void**, size_t);
using hipFree = int(void*);
using hipMemcpy = int(void*, const void*, size_t, int);
using hipModuleLoadData = int(void**, const void*);
using hipModuleGetFunction = int(void**, void*, const char*);
using hipModuleLaunchKernel = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                  unsigned, void*, void**, void**);
using hipDeviceSynchronize = int();
inline constexpr int kHostToDevice = 1;
inline constexpr int kDeviceToHost = 2;
inline constexpr int kOutOfMemory = 2;

// The symbol without a suffix keeps HIP 5's layout in every later release.
using hipGetDeviceProperties = int(void*, int);
inline constexpr size_t kPropertiesBytes = 792;
inline constexpr size_t kArchNameOffset = 396;

using hiprtcCreateProgram = int(void**, const char*, const char*, int, const char**, const char**);
using hiprtcCompileProgram = int(void*, int, const char**);
using hiprtcGetProgramLogSize = int(void*, size_t*);
using hiprtcGetProgramLog = int(void*, char*);
using hiprtcGetCodeSize = int(void*, size_t*);
using hiprtcGetCode = int(void*, char*);

using rsmi_init = int(uint64_t);
using rsmi_num_monitor_devices = int(uint32_t*);
using rsmi_dev_pci_id_get = int(uint32_t, uint64_t*);
using rsmi_dev_temp_metric_get = int(uint32_t, uint32_t, int, int64_t*);
using rsmi_dev_gpu_clk_freq_get = int(uint32_t, int, void*);
using rsmi_compute_process_info_get = int(void*, uint32_t*);
struct SmiProcess {
  uint32_t pid;
  std::array<uint32_t, 7> rest;
};
inline constexpr int kSystemClock = 0;
inline constexpr int kMemoryClock = 4;

}  // namespace rd::api
