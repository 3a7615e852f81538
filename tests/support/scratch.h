// A folder that lasts as long as one test.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "probes/base/file.h"

namespace rd::test {

class Scratch {
 public:
  Scratch() : path_(std::filesystem::temp_directory_path() / "rocm-doctor-test-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  // Returns the file's full path.
  std::string put(const std::string& name, std::string_view bytes) const {
    const std::filesystem::path file = path_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    write_file(file, bytes);
    return file;
  }

 private:
  std::string path_;
};

}  // namespace rd::test
