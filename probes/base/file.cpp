#include "probes/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <system_error>

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/base/units.h"

namespace rd {
namespace {

[[noreturn]] void throw_write_error(int error, const std::filesystem::path& path) {
  throw std::system_error(error, std::generic_category(),
                          "cannot write " + printable(path.string()));
}

}  // namespace

void Descriptor::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

int read_to_end(int fd, uint64_t limit, std::string& out) {
  std::array<char, 16384> buffer;
  while (out.size() <= limit) {
    const ssize_t got = ::read(fd, buffer.data(), buffer.size());
    if (got == 0) break;
    if (got > 0) out.append(buffer.data(), static_cast<size_t>(got));
    if (got < 0 && errno != EINTR) return errno;
  }
  return 0;
}

int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::write(fd, bytes.data(), bytes.size());
    if (put >= 0) bytes.remove_prefix(static_cast<size_t>(put));
    if (put < 0 && errno != EINTR) return errno;
  }
  return 0;
}

std::string read_file(const std::filesystem::path& path, uint64_t limit) {
  const Descriptor fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (const int error = fd ? read_to_end(fd.get(), limit, bytes) : errno) {
    throw InputError("cannot read " + printable(path.string()) + ": " + std::strerror(error));
  }
  if (bytes.size() > limit) {
    throw InputError(printable(path.string()) + " is larger than the limit of " +
                     format_size(limit));
  }
  return bytes;
}

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(path) {
  struct stat old {};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // renaming over /dev/stdout would replace it
    fd_ = Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    if (exists) path_ = std::filesystem::canonical(path);  // keep a symbolic link a link
    temporary_ = path_.string() + "." + std::to_string(::getpid()) + ".tmp";
    ::unlink(temporary_.c_str());
    fd_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fd_ && exists) ::fchmod(fd_.get(), old.st_mode & 0777);
  }
  if (!fd_) {
    const std::string cause = std::strerror(errno);
    throw InputError("cannot write " + printable(path.string()) + ": " + cause);
  }
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (const int error = write_all(fd_.get(), bytes)) throw_write_error(error, path_);
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  if (::fsync(fd_.get()) != 0 || ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    throw_write_error(errno, path_);
  }
  temporary_.clear();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace rd
