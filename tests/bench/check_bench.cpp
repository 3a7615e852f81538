// check_bench [--benchmark_...] PROGRAM ARGUMENT...: the wall time and peak memory of a command,
// from its start to its exit.
#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace {

char** command = nullptr;

void whole_command(benchmark::State& state) {
  long peak_kib = 0;
  for ([[maybe_unused]] auto run : state) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::dup2(::open("/dev/null", O_WRONLY), STDOUT_FILENO);
      ::execv(command[0], command);
      ::_exit(127);
    }
    int status = 0;
    rusage usage{};
    ::wait4(child, &status, 0, &usage);
    if (!WIFEXITED(status) || WEXITSTATUS(status) == 2 || WEXITSTATUS(status) == 127) {
      state.SkipWithError("the command did not give a verdict");
      break;
    }
    peak_kib = std::max(peak_kib, usage.ru_maxrss);
  }
  state.counters["peak_MB"] = static_cast<double>(peak_kib) * 1024 / 1e6;
}
BENCHMARK(whole_command)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 2) return std::fputs("usage: check_bench PROGRAM ARGUMENT...\n", stderr), 2;
  argv[argc] = nullptr;
  command = argv + 1;
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
