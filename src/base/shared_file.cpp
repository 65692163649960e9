#include "base/shared_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/progress.h"

namespace hone {
namespace {

[[noreturn]] void fail_to_write(const Path& path) {
  const std::string cause = std::generic_category().message(errno);
  fail("{}: cannot be written: {}", path.string(), cause);
}

int open_or_create(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to_write(path);
  return descriptor;
}

}  // namespace

FileLock::FileLock(const Path& path, const std::function<void()>& before_waiting) {
  while (true) {
    descriptor_ = is_folder(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : open_or_create(path);
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      try {
        before_waiting();
      } catch (...) {
        close(descriptor_);
        throw;
      }
      while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
    }
    // Some versions of filelock delete the file as they let go, and a lock on a deleted file excludes nobody.
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return;
    close(descriptor_);
  }
}

FileLock::~FileLock() { close(descriptor_); }

ResumableFile::ResumableFile(Path path)
    : path_(std::move(path)), descriptor_(open_or_create(path_)), size_(lseek(descriptor_, 0, SEEK_END)) {}

ResumableFile::~ResumableFile() { close(descriptor_); }

void ResumableFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (count >= 0) {
      bytes.remove_prefix(count);
      size_ += count;
      progress::note();
    } else if (errno != EINTR) {
      fail_to_write(path_);
    }
  }
}

void ResumableFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_to_write(path_);
  size_ = 0;
}

void ResumableFile::finish(const Path& destination) {
  if (fsync(descriptor_) != 0 || rename(path_.c_str(), destination.c_str()) != 0) fail_to_write(destination);
  path_ = destination;
}

}  // namespace hone
