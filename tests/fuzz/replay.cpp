// Drives a fuzz target without libFuzzer: each file of a corpus, then seeded mutations of it.
#include <cstdio>
#include <filesystem>
#include <random>

#include "probes/base/file.h"
#include "probes/base/units.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

constexpr int kMutationsPerFile = 300;

void feed(const std::string& bytes) {
  LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

std::string mutate(std::string bytes, std::mt19937& random) {
  for (auto edits = 1 + random() % 4; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random() % bytes.size();
    const auto kind = random() % 8;
    if (kind == 0) bytes.resize(at);
    if (kind == 1) bytes.erase(at, random() % 16);
    if (kind == 2) bytes.replace(at, 8, 8, '\xff');
    if (kind == 3) bytes[at] = static_cast<char>('0' + random() % 10);
    if (kind > 3) bytes[at] = static_cast<char>(random());
  }
  return bytes;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return std::fputs("usage: TARGET CORPUS-DIRECTORY\n", stderr), 2;
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    if (!entry.is_regular_file()) continue;
    const std::string bytes = rd::read_file(entry.path(), 16 * rd::kMiB);
    std::mt19937 random(bytes.size());
    feed(bytes);
    for (int i = 0; i < kMutationsPerFile; ++i) feed(mutate(bytes, random));
    ++files;
  }
  std::printf("%d files, %d mutations of each\n", files, kMutationsPerFile);
  return files > 0 ? 0 : 1;
}
