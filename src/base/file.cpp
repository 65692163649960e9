#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <system_error>

#include "base/error.h"
#include "base/process.h"
#include "base/progress.h"
#include "base/system.h"

namespace hone {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

class Input {
 public:
  explicit Input(const Path& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) refuse("{}: cannot be read: {}", path.string(), last_error());
  }
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

}  // namespace

bool is_present(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::string with_home(const std::string& path) {
  const std::optional<std::string> home = environment("HOME");
  return home && (path == "~" || path.starts_with("~/")) ? *home + path.substr(1) : path;
}

std::string read_file(const Path& path) {
  const Input input(path);
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (true) {
    const ssize_t count = read(input.descriptor(), buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count > 0) {
      text.append(buffer.data(), count);
    } else if (errno != EINTR) {
      refuse("{}: cannot be read: {}", path.string(), last_error());
    }
  }
}

MappedFile::MappedFile(const Path& path) {
  std::error_code error;
  if (std::filesystem::exists(path, error) && !std::filesystem::is_regular_file(path, error)) {
    refuse("{}: is not a regular file", path.string());
  }
  const Input input(path);
  struct stat status{};
  if (fstat(input.descriptor(), &status) != 0) refuse("{}: cannot be read: {}", path.string(), last_error());
  size_ = status.st_size;
  if (size_ == 0) return;
  void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, input.descriptor(), 0);
  if (address == MAP_FAILED) refuse("{}: cannot be mapped: {}", path.string(), last_error());
  data_ = {static_cast<const std::byte*>(address),
           [address, size = size_](const std::byte*) { munmap(address, size); }};
}

void MappedFile::release(std::span<const std::byte> range) const {
  // Memory that no file backs would come back as zeros.
  const bool is_mapped =
      !std::less()(range.data(), data_.get()) && std::less()(range.data(), data_.get() + size_);
  if (range.empty() || !is_mapped) return;
  const ptrdiff_t page = sysconf(_SC_PAGESIZE);
  const ptrdiff_t offset = range.data() - data_.get();
  const std::byte* start = range.data() - offset % page;
  madvise(const_cast<std::byte*>(start), range.size() + offset % page, MADV_DONTNEED);
}

AtomicFile::AtomicFile(Path path)
    : path_(std::move(path)),
      partial_(fmt::format("{}.{}.hone.partial", path_.string(), unique_number())),
      descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail("{}: cannot be written: {}", path_.string(), last_error());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  unlink(partial_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(count);
      progress::note();
    } else if (errno != EINTR) {
      fail("{}: cannot be written: {}", path_.string(), last_error());
    }
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0) {
    fail("{}: cannot be written: {}", path_.string(), last_error());
  }
  close(descriptor_);
  descriptor_ = -1;
}

void write_file(const Path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

void make_folder(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) refuse("{}: the folder cannot be made: {}", path.string(), error.message());
  if (access(path.c_str(), W_OK) != 0) refuse("{}: cannot be written to: {}", path.string(), last_error());
}

}  // namespace hone
