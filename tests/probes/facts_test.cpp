#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "probes/base/error.h"
#include "probes/base/units.h"
#include "probes/facts.h"
#include "probes/host/answers.h"
#include "tests/support/machine.h"

namespace rd::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Facts facts_of(TestMachine machine, const Scope& scope = {}) {
  return probe_machine(machine, Chips(), scope);
}

std::string ceiling_of(const TestMachine& machine) {
  const GpuMemory memory = facts_of(machine).hardware.gpus.at(0).memory;
  return format_size(*memory.ceiling) + " " + std::string(limit_name(memory.limited_by));
}

TEST(Ceiling, IsTheCarveOutOrGttNeverBoth) {
  EXPECT_EQ(ceiling_of(TestMachine({.gpus = {{.vram_gib = 48}}, .ram_gib = 47})),
            "48 GiB carve-out");
  EXPECT_EQ(ceiling_of(TestMachine({.gpus = {{.vram_gib = 4}}, .ram_gib = 120})),
            "60 GiB ttm-limit");
  EXPECT_EQ(ceiling_of(TestMachine({.gpus = {{.vram_gib = 96, .from_gtt = true}}, .ram_gib = 31})),
            "15.5 GiB ttm-limit");
  EXPECT_EQ(ceiling_of(TestMachine({.gpus = {{"gfx1100", 24}}})), "24 GiB vram");
}

TEST(Ceiling, TheLowestOfThreeLimitsBinds) {
  EXPECT_EQ(ceiling_of(TestMachine({.ttm_gib = 100, .gtt_gib = 80})), "80 GiB gtt-size");
  EXPECT_EQ(ceiling_of(TestMachine({.gtt_gib = 100})), "62 GiB ttm-limit");
  EXPECT_EQ(ceiling_of(TestMachine({.ttm_gib = 123})), "120.6 GiB system-ram");
  EXPECT_EQ(
      ceiling_of(TestMachine({.ttm_gib = 123, .command_line = "amdgpu.no_system_mem_limit=1"})),
      "123 GiB ttm-limit");
  EXPECT_EQ(ceiling_of(TestMachine({.gpus = {{.vram_gib = 48}}, .ram_gib = 47, .ttm_gib = 80})),
            "44.8 GiB system-ram");
}

TEST(Ceiling, OwesNothingToAContainersMemTotal) {
  TestMachine machine({.ram_gib = 8, .ttm_gib = 96});
  machine.put("/run/systemd/container", "lxc\n");
  EXPECT_EQ(ceiling_of(machine), "96 GiB ttm-limit");
  EXPECT_EQ(facts_of(machine).hardware.gpus[0].memory.free_bytes, 96 * kGiB);
}

TEST(Ceiling, FreeGttMustAlsoBeAvailableRam) {
  TestMachine machine({.gpus = {{.used_gib = 2}}});
  EXPECT_EQ(facts_of(machine).hardware.gpus[0].memory.free_bytes, 60 * kGiB);
  machine.put("/proc/meminfo", "MemTotal: 130023424 kB\nMemAvailable: 1048576 kB\n");
  EXPECT_EQ(facts_of(machine).hardware.gpus[0].memory.free_bytes, kGiB);
}

TEST(Gpus, TheDriversAnswerComesBeforeSysfs) {
  TestMachine machine({.gpus = {{"gfx1100", 24}}});
  machine.answer("drm", "/dev/dri/renderD128", DrmInfo{"Radeon Z", true, 5, 6, 0x1083});
  const Gpu gpu = facts_of(machine).hardware.gpus.at(0);
  EXPECT_TRUE(gpu.integrated);
  EXPECT_EQ(std::tuple(gpu.name, *gpu.memory.vram, *gpu.mes_version),
            std::tuple("Radeon Z", 5U, 0x83U));
}

TEST(Gpus, ComeInNodeOrderThenPciOnly) {
  MachineSpec spec{.gpus = std::vector<GpuSpec>(11, {"gfx90a", 64})};
  spec.gpus[0] = {.arch = "gfx1030", .driver = "vfio-pci"};
  spec.gpus[10].arch = "gfx942";
  const std::vector<Gpu> gpus = facts_of(TestMachine(spec)).hardware.gpus;
  ASSERT_EQ(gpus.size(), 11U);
  EXPECT_THAT((Strings{gpus[1].arch, gpus[9].arch, gpus[10].arch}),
              ElementsAre("gfx90a", "gfx942", "gfx1030"));
}

TEST(Visibility, RocrFollowsItsOwnGrammar) {
  const Strings uuids{"GPU-00ab000000000001", "GPU-00ac000000000002", "GPU-XX"};
  EXPECT_THAT(apply_rocr_filter(" 2 ,0x1,00,", uuids), ElementsAre(2, 1, 0));
  EXPECT_THAT(apply_rocr_filter("gpu-00AC,9,0", uuids), ElementsAre(1));
  EXPECT_THAT(apply_rocr_filter("1,1,0", uuids), ElementsAre(1));
  for (const char* hides : {"", ",0", "GPU-00a", "GPU-XX", "-1", "all"}) {
    EXPECT_THAT(apply_rocr_filter(hides, uuids), IsEmpty()) << hides;
  }
}

TEST(Visibility, HipTakesPlainDecimalsOnly) {
  const Strings uuids{"GPU-00ab000000000001", "GPU-00ac000000000002"};
  EXPECT_THAT(apply_hip_filter("0, 1", uuids), ElementsAre(0));
  EXPECT_THAT(apply_hip_filter("1,1,GPU-00ab", uuids), ElementsAre(1, 0));
  for (const char* hides : {"", "01", "-1", "all", "GPU-00AB"}) {
    EXPECT_THAT(apply_hip_filter(hides, uuids), IsEmpty()) << hides;
  }
}

TEST(Visibility, APerNodeOverrideWinsAndCountsTheCpu) {
  TestMachine machine({.gpus = {{"gfx1031", 12}, {"gfx1103"}}});
  machine.set("HSA_OVERRIDE_GFX_VERSION", " 10.3.0").set("HSA_OVERRIDE_GFX_VERSION_2", "11.0.2");
  const Visibility seen = facts_of(machine).visibility;
  EXPECT_EQ(seen.visible.at(0).arch + seen.visible.at(1).arch, "gfx1030gfx1102");
}

TEST(Targets, FeaturesAndGenericsAreMatched) {
  const Chips chips;
  EXPECT_TRUE(chips.covers({"gfx11-generic"}, "gfx1151"));
  EXPECT_TRUE(chips.covers({"gfx90a:sramecc+:xnack-"}, "gfx90a"));
  EXPECT_FALSE(chips.covers({"gfx90a:xnack+"}, "gfx90a"));
  EXPECT_TRUE(chips.covers({"gfx90a:xnack+"}, "gfx90a", true));
  EXPECT_FALSE(chips.covers({"gfx9-generic"}, "gfx908"));
  EXPECT_EQ(override_value("gfx90a"), "9.0.10");
  EXPECT_EQ(arch_in_name("TensileLibrary_lazy_gfx90a-xnack+.dat"), "gfx90a");
}

TEST(Pins, FollowPep440) {
  EXPECT_TRUE(meets_pin("2.10.0+rocm7.1", "2.10"));
  EXPECT_TRUE(meets_pin("7.14.1", "7.14.*"));
  EXPECT_TRUE(meets_pin("3.6.0+ROCm7_13", "3.6.0+rocm7.13"));
  EXPECT_FALSE(meets_pin("7.140.1", "7.14.*"));
  EXPECT_FALSE(meets_pin("3.6.0", "3.6.0+rocm7.13"));
  EXPECT_FALSE(meets_pin("2.10.0a0", "2.10.0"));
}

TEST(Pins, MarkersForOtherPlatformsAreLeftOut) {
  const Package package =
      parse_metadata(
          "Name: Torch\nVersion: 1\nRequires-Dist: a (==1) ; platform_system == \"Linux\"\n"
          "Requires-Dist: b==2; sys_platform == 'win32'\nRequires-Dist: c>=3\n"
          "Requires-Dist: d==4; python_version < \"3.9\"\n"
          "Requires-Dist: E_f[x]==5; extra == \"e\"",
          "3.12")
          .value();
  ASSERT_EQ(package.pins.size(), 2U);
  EXPECT_EQ(package.pins[1].name + package.pins[1].extras + package.pins[1].version, "e-f[x]5");
  EXPECT_TRUE(!package.pins[0].optional && package.pins[1].optional);
}

TEST(Python, IsChosenInTheDocumentedOrder) {
  TestMachine machine;
  machine.put("/conda/bin/python").put(kHome + "/.venv/bin/python3").set("CONDA_PREFIX", "/conda");
  EXPECT_EQ(facts_of(machine, {"/conda"}).python.interpreter, "/conda/bin/python");
  EXPECT_EQ(facts_of(machine).python.chosen_by, "VIRTUAL_ENV");
  EXPECT_EQ(facts_of(machine.set("VIRTUAL_ENV", "/deleted")).python.chosen_by, "CONDA_PREFIX");
  EXPECT_EQ(facts_of(machine.set("CONDA_PREFIX", std::nullopt)).python.chosen_by, "./.venv");
  EXPECT_EQ(facts_of(machine.remove(kHome + "/.venv")).python.interpreter, "/usr/bin/python3");
  EXPECT_THROW(facts_of(machine, {"/nowhere"}), InputError);
}

TEST(Python, TorchIsFoundWhereImportWouldFindIt) {
  const std::string version = "__version__ = '2.9.0'\n";
  const std::string user_site = kHome + "/.local/lib/python3.12/site-packages";
  TestMachine machine;
  machine.put(user_site + "/torch/version.py", version).put("/src/torch/version.py", version);
  EXPECT_FALSE(facts_of(machine).torch);
  EXPECT_EQ(facts_of(machine, {"/usr/bin/python3"}).torch.value().directory, user_site + "/torch");
  EXPECT_EQ(facts_of(machine.put(kSite + "/dev.pth", "/src\n")).torch.value().directory,
            "/src/torch");
}

TEST(Python, TheRocmReleaseIsNotHipsVersion) {
  EXPECT_EQ(facts_of(TestMachine::working()).rocm()->text(), "10.1");
}

TEST(Service, IsJudgedByItsOwnProgramOrEnvironment) {
  TestMachine machine = TestMachine::working();
  machine.set("VIRTUAL_ENV", std::nullopt).library("/opt/bin/server", {}, {{"gfx1151"}});
  machine.answer("service", "process", Service{"/usr/bin/python3.12", kVenv + "/bin/python"});
  EXPECT_TRUE(facts_of(machine).torch);
  machine.answer("service", "process", Service{"/opt/bin/server", "server"});
  EXPECT_EQ(facts_of(machine).app.value().code.size(), 1U);
}

}  // namespace
}  // namespace rd::test
