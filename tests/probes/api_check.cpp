// Holds our declarations of HIP, hiprtc and SMI against the real headers, as the ABI sees them.
#include <gtest/gtest.h>

#include <type_traits>

#include "probes/live/api.h"
#include "tests/probes/doubles/rocm.h"

namespace {

// A void pointer stands for any handle or structure, and an int for an enum. A pointer to a number
// must be to the very same type.
template <typename Ours, typename Real>
constexpr bool kPassedAlike = std::is_same_v<Ours, Real> ||
                              (std::is_pointer_v<Ours> && std::is_pointer_v<Real> &&
                               !std::is_arithmetic_v<std::remove_pointer_t<Ours>>) ||
                              (std::is_same_v<Ours, int> && std::is_enum_v<Real> &&
                               sizeof(Real) == sizeof(int));

template <typename Result, typename... Ours, typename RealResult, typename... Real>
constexpr bool same_abi(Result (* /*ours*/)(Ours...), RealResult (* /*real*/)(Real...)) {
  return kPassedAlike<Result, RealResult> && (kPassedAlike<Ours, Real> && ...);
}

#define EXPECT_DECLARED(name) \
  EXPECT_TRUE(                \
      same_abi(static_cast<rd::api::name*>(nullptr), static_cast<decltype(&::name)>(nullptr)))

TEST(Declarations, MatchHip) {
  EXPECT_DECLARED(hipInit);
  EXPECT_DECLARED(hipRuntimeGetVersion);
  EXPECT_DECLARED(hipGetErrorName);
  EXPECT_DECLARED(hipGetDeviceCount);
  EXPECT_DECLARED(hipSetDevice);
  EXPECT_DECLARED(hipDeviceGetName);
  EXPECT_DECLARED(hipDeviceGetPCIBusId);
  EXPECT_DECLARED(hipMemGetInfo);
  EXPECT_DECLARED(hipFree);
  EXPECT_DECLARED(hipMemcpy);
  EXPECT_DECLARED(hipModuleLoadData);
  EXPECT_DECLARED(hipModuleGetFunction);
  EXPECT_DECLARED(hipModuleLaunchKernel);
  EXPECT_DECLARED(hipDeviceSynchronize);
  using Malloc = decltype(static_cast<hipError_t (*)(void**, size_t)>(&::hipMalloc));  // overloaded
  EXPECT_TRUE(same_abi(static_cast<rd::api::hipMalloc*>(nullptr), Malloc{}));
  EXPECT_EQ(rd::api::kHostToDevice, hipMemcpyHostToDevice);
  EXPECT_EQ(rd::api::kDeviceToHost, hipMemcpyDeviceToHost);
  EXPECT_EQ(rd::api::kOutOfMemory, hipErrorOutOfMemory);
  EXPECT_EQ(rd::api::kPropertiesBytes, sizeof(Hip5Properties));
  EXPECT_EQ(rd::api::kArchNameOffset, offsetof(Hip5Properties, gcnArchName));
}

TEST(Declarations, MatchHiprtc) {
  EXPECT_DECLARED(hiprtcCreateProgram);
  EXPECT_DECLARED(hiprtcCompileProgram);
  EXPECT_DECLARED(hiprtcGetProgramLogSize);
  EXPECT_DECLARED(hiprtcGetProgramLog);
  EXPECT_DECLARED(hiprtcGetCodeSize);
  EXPECT_DECLARED(hiprtcGetCode);
}

TEST(Declarations, MatchSmi) {
  EXPECT_DECLARED(rsmi_init);
  EXPECT_DECLARED(rsmi_num_monitor_devices);
  EXPECT_DECLARED(rsmi_dev_pci_id_get);
  EXPECT_DECLARED(rsmi_dev_temp_metric_get);
  EXPECT_DECLARED(rsmi_dev_gpu_clk_freq_get);
  EXPECT_DECLARED(rsmi_compute_process_info_get);
  EXPECT_EQ(sizeof(rd::api::SmiProcess), sizeof(rsmi_process_info_t));
  EXPECT_EQ(rd::api::kSystemClock, RSMI_CLK_TYPE_SYS);
  EXPECT_EQ(rd::api::kMemoryClock, RSMI_CLK_TYPE_MEM);
}

}  // namespace
