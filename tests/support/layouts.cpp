// What the made-up machine holds: sysfs as amdgpu writes it, and torch as its wheels unpack.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "probes/base/units.h"
#include "tests/support/machine.h"

namespace rd::test {
namespace {

const std::string kNodes = "/sys/class/kfd/kfd/topology/nodes";

uint64_t bytes_of(double gib) { return static_cast<uint64_t>(gib * kGiB); }
uint64_t ttm_bytes(const MachineSpec& spec) {
  return bytes_of(spec.ttm_gib > 0 ? spec.ttm_gib : spec.ram_gib / 2);
}

std::string version_py(const std::string& version, const std::string& cuda,
                       const std::string& hip) {
  const auto literal = [](const std::string& text) {
    return text.empty() ? "None" : "'" + text + "'";
  };
  return fmt::format("__version__ = '{}'\ncuda: Optional[str] = {}\nhip: Optional[str] = {}\n",
                     version, literal(cuda), literal(hip));
}

}  // namespace

TestMachine::TestMachine(const MachineSpec& spec) {
  const std::map<std::string, std::string> releases{
      {"ubuntu", "24.04"}, {"fedora", "43"}, {"debian", "13"}};
  const std::string release =
      releases.contains(spec.distribution) ? releases.at(spec.distribution) : "1";
  put("/etc/os-release", fmt::format("PRETTY_NAME=\"{0} {1}\"\nID={0}\nVERSION_ID=\"{1}\"\n",
                                     spec.distribution, release));
  put("/proc/sys/kernel/osrelease", spec.kernel + "\n");
  put("/proc/cmdline", "ro " + spec.command_line + "\n");
  const uint64_t kib = bytes_of(spec.ram_gib) / kKiB;
  put("/proc/meminfo", fmt::format("MemTotal: {} kB\nMemAvailable: {} kB\n", kib, kib - 2 * kMiB));
  put("/sys/bus/pci/devices/0000:00:00.0/vendor", "0x1022\n");
  put("/usr/bin/python3.12").link("/usr/bin/python3", "/usr/bin/python3.12");
  link(kVenv + "/bin/python", "/usr/bin/python3").put(kSite + "/pip/__init__.py");
  put(kVenv + "/pyvenv.cfg", "home = /usr/bin\nversion = 3.12.3\n");
  set("HOME", kHome).set("VIRTUAL_ENV", kVenv).set("PATH", kVenv + "/bin:/usr/bin");
  if (spec.driver != "absent") {
    put(fmt::format("/sys/module/{}ttm/parameters/pages_limit", spec.driver == "dkms" ? "amd" : ""),
        std::to_string(ttm_bytes(spec) / 4096) + "\n");
    put("/sys/module/amdgpu/parameters/no_system_mem_limit",
        contains(spec.command_line, "no_system_mem_limit") ? "Y\n" : "N\n");
    if (spec.driver != "built-in") put("/sys/module/amdgpu/initstate", "live\n");
    put(kNodes + "/0/properties", "cpu_cores_count 16\nsimd_count 0\n");
    put("/dev/kfd").own("/dev/kfd", 0660, 0, kRenderGid);
  }
  for (size_t i = 0; i < spec.gpus.size(); ++i) add_gpu(spec, spec.gpus[i], static_cast<int>(i));
}

TestMachine TestMachine::working(const MachineSpec& spec) { return TestMachine(spec).rocm_torch(); }

void TestMachine::add_gpu(const MachineSpec& spec, const GpuSpec& gpu, int index) {
  static const Chips chips;
  const Chip& chip = *chips.by_arch(gpu.arch);
  archs_.insert(gpu.arch);
  const int bus = 3 + index;
  const std::string pci = fmt::format("/sys/bus/pci/devices/0000:{:02x}:00.0", bus);
  put(pci + "/vendor", "0x1002\n").put(pci + "/class", "0x030000\n");
  put(pci + "/device", fmt::format("{:#06x}\n", chip.pci_ids.at(0)));
  const std::string driver = spec.driver == "absent" && gpu.driver == "amdgpu" ? "" : gpu.driver;
  if (!driver.empty())
    put("/sys/bus/pci/drivers/" + driver + "/bind")
        .link(pci + "/driver", "/sys/bus/pci/drivers/" + driver);
  if (driver != "amdgpu") return;

  const uint64_t vram = bytes_of(gpu.vram_gib);
  const uint64_t gtt = spec.gtt_gib > 0 ? bytes_of(spec.gtt_gib) : ttm_bytes(spec);
  const bool from_gtt = chip.integrated && gpu.from_gtt.value_or(vram < gtt);
  const uint64_t used = bytes_of(gpu.used_gib);
  put(pci + "/mem_info_vram_total", std::to_string(vram))
      .put(pci + "/mem_info_gtt_total", std::to_string(gtt));
  put(pci + "/mem_info_vram_used", std::to_string(from_gtt ? 0 : used));
  put(pci + "/mem_info_gtt_used", std::to_string(from_gtt ? used : 0));
  put(pci + "/fw_version/mes_fw_version", fmt::format("{:#010x}\n", gpu.mes));
  const std::string render = fmt::format("/dev/dri/renderD{}", 128 + index);
  put(render).own(render, 0660, 0, kRenderGid);
  if (!gpu.kfd_node) return;
  const std::string node = fmt::format("{}/{}", kNodes, kfd_nodes_++);
  const Version isa = Version::parse(override_value(gpu.arch)).value_or(Version{});
  put(node + "/properties",
      fmt::format("simd_count 80\nsimd_per_cu 2\ngfx_target_version {}\ndevice_id {}\nlocation_id "
                  "{}\ndomain 0\n"
                  "drm_render_minor {}\n{}unique_id {}\n",
                  isa.major * 10000 + isa.minor * 100 + isa.patch, chip.pci_ids[0], bus << 8,
                  128 + index, gpu.cwsr_fix ? "cwsr_size 19185664\n" : "", gpu.unique_id));
  put(node + "/mem_banks/0/properties",
      fmt::format("size_in_bytes {}\n", from_gtt ? ttm_bytes(spec) : vram));
}

TestMachine& TestMachine::package(const std::string& name, const std::string& version,
                                  const Strings& requirements) {
  const std::string stem = replace_all(name, "-", "_");
  for (const std::string& old : list(kSite, stem + "-*.dist-info").value_or({}))
    remove(normal_path(old, kSite));
  std::string text = "Name: " + name + "\nVersion: " + version;
  for (const std::string& requirement : requirements) text += "\nRequires-Dist: " + requirement;
  return version.empty() ? *this
                         : put(kSite + "/" + stem + "-" + version + ".dist-info/METADATA", text);
}

TestMachine& TestMachine::plain_torch(const std::string& version, const std::string& cuda) {
  return package("torch", version).put(kSite + "/torch/version.py", version_py(version, cuda, ""));
}

TestMachine& TestMachine::rocm_torch(const TorchSpec& spec) {
  const Targets archs = spec.archs.value_or(archs_);
  const std::string rocm = spec.version.substr(spec.version.find("+rocm") + 5);
  const std::string lib = kSite + "/torch/lib";
  remove(kSite + "/torch").put(kSite + "/torch/version.py", version_py(spec.version, "", spec.hip));
  std::string blas = lib + "/rocblas/library/TensileLibrary_lazy_";
  if (spec.layout == Layout::kBundled) {
    package("torch", spec.version);
    library(lib + "/libtorch_hip.so", {.needed = {"libamdhip64.so"}, .rpath = "$ORIGIN"}, {archs});
    library(lib + "/libamdhip64.so", {.needed = {"libhsa-runtime64.so"}})
        .library(lib + "/libhsa-runtime64.so");
  } else {
    const bool split = spec.layout == Layout::kMultiArch;
    const std::string family = split ? "" : "-" + *archs.begin();
    package("torch", spec.version, {"rocm[libraries]==" + rocm})
        .put(kSite + "/torch/_rocm_init.py");
    package("rocm", rocm, {"rocm-sdk-core==" + rocm}).package("rocm-sdk-core", rocm);
    package("rocm-sdk-libraries" + family, rocm)
        .library(kSite + "/_rocm_sdk_core/lib/libamdhip64.so.7");
    library(lib + "/libtorch_hip.so", {.needed = {"libamdhip64.so.7"}},
            split ? DeviceCode{{}, {"../.kpack/torch_@GFXARCH@.kpack"}} : DeviceCode{archs});
    blas = kSite + "/_rocm_sdk_libraries" + replace_all(family, "-", "_") +
           "/lib/rocblas/library/TensileLibrary_lazy_";
  }
  for (const std::string& arch : archs) {
    put(blas + arch.substr(0, arch.find(':')) + ".dat");
    if (spec.layout != Layout::kMultiArch) continue;
    const std::string archive = fmt::format("{}/torch/.kpack/torch_{}.kpack", kSite, arch);
    put(archive)
        .answer("kpack", archive, Strings{arch})
        .package("amd-torch-device-" + arch, spec.version);
    put(fmt::format("{}/aotriton.images/amd-{}x/flash", lib, arch.substr(0, 6)));
  }
  return *this;
}

}  // namespace rd::test
