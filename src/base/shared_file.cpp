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
#include "base/process.h"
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

// It is in the file while hone has the lock. Python's filelock empties the file.
constexpr std::string_view lock_mark = "hone has this lock\n";

bool has_lock_mark(int descriptor) {
  std::string text(lock_mark.size(), '\0');
  return pread(descriptor, text.data(), text.size(), 0) > 0 && text == lock_mark;
}

// For the holder of the lease. Returns the descriptor, or -1 if another program has the lock.
int try_to_lock(const Path& path) {
  while (true) {
    const int descriptor = open_or_create(path);
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
      // Some versions of filelock delete the file as they let go, and a lock on such a file excludes nobody.
      if (struct stat status{}; fstat(descriptor, &status) != 0 || status.st_nlink > 0) {
        [[maybe_unused]] const ssize_t written = pwrite(descriptor, lock_mark.data(), lock_mark.size(), 0);
        return descriptor;
      }
      close(descriptor);
    } else if (errno == EWOULDBLOCK || errno == EACCES) {
      // A hone that has the lock but not the lease is a dead node's. The lock stays with the deleted file.
      const bool was_left = has_lock_mark(descriptor) && unlink(path.c_str()) == 0;
      close(descriptor);
      if (!was_left) return -1;
    } else {
      return descriptor;  // the file system has no locks
    }
  }
}

}  // namespace

FileLock::FileLock(const Path& path, const std::function<void()>& before_waiting, double term) {
  bool has_announced = false;
  const auto announce = [&] {
    if (!std::exchange(has_announced, true)) before_waiting();
  };
  if (is_folder(path)) {
    lease_.emplace(path / ".hone.lease", term, announce);
    return;
  }
  lease_.emplace(Path(path).concat(".lease"), term, announce);
  while ((descriptor_ = try_to_lock(path)) < 0) {
    announce();
    sleep_for(0.05);
  }
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  [[maybe_unused]] const int failed = ftruncate(descriptor_, 0);
  close(descriptor_);
}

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
