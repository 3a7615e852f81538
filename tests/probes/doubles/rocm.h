// ROCm's real headers.
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <rocm_smi/rocm_smi.h>

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#undef hipGetDeviceProperties
using Hip5Properties = hipDeviceProp_tR0000;
#else
using Hip5Properties = hipDeviceProp_t;
#endif
