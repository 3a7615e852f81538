// A stand-in for libdrm_amdgpu, compiled against its real headers.
#include <amdgpu.h>
#include <amdgpu_drm.h>

int amdgpu_device_initialize(int fd, uint32_t* /*major*/, uint32_t* /*minor*/,
                             amdgpu_device_handle* /*device*/) {
  return fd < 0 ? -1 : 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle /*device*/) { return 0; }
const char* amdgpu_get_marketing_name(amdgpu_device_handle /*device*/) { return "Double"; }

int amdgpu_query_info(amdgpu_device_handle /*device*/, unsigned query, unsigned /*size*/,
                      void* out) {
  if (query == AMDGPU_INFO_DEV_INFO) {
    static_cast<drm_amdgpu_info_device*>(out)->ids_flags = AMDGPU_IDS_FLAGS_FUSION;
  } else if (query == AMDGPU_INFO_MEMORY) {
    static_cast<drm_amdgpu_memory_info*>(out)->vram.total_heap_size = 111;
    static_cast<drm_amdgpu_memory_info*>(out)->gtt.total_heap_size = 222;
  }
  return 0;
}

int amdgpu_query_firmware_version(amdgpu_device_handle /*device*/, unsigned kind,
                                  unsigned /*instance*/, unsigned /*index*/, uint32_t* version,
                                  uint32_t* /*feature*/) {
  *version = 0x1083;
  return kind == 0x1a ? 0 : -1;
}
