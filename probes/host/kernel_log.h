// The GPU driver's part of the kernel log.
#pragma once

#include <string>
#include <string_view>

namespace rd {

// Turns /dev/kmsg records into "[seconds] text" lines, keeping the latest 400 about the GPU.
std::string gpu_log_lines(std::string_view records);

}  // namespace rd
