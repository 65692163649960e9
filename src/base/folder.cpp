#include "base/folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/process.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view draft_ending = ".hone.partial";

Path draft_of(const Path& path, std::string_view purpose = "") {
  return fmt::format("{}{}.{}{}", path.string(), purpose, unique_number(), draft_ending);
}

void require_success(const std::error_code& error, const Path& path) {
  if (error) fail("{}: cannot be written: {}", path.string(), error.message());
}

// Some file systems cannot sync a folder, and say so with EINVAL.
void sync_folder(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int cause = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) close(descriptor);
  require_success({cause == EINVAL ? 0 : cause, std::generic_category()}, path);
}

void move_folder(const Path& from, const Path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  require_success(error, to);
}

bool is_draft(std::string_view name) {
  if (!name.ends_with(draft_ending)) return false;
  name.remove_suffix(draft_ending.size());
  const size_t dot = name.find_last_not_of("0123456789");
  return dot != std::string_view::npos && dot + 1 < name.size() && name[dot] == '.';
}

}  // namespace

AtomicFolder::AtomicFolder(Path path) : path_(std::move(path)), draft_(draft_of(path_)) {
  std::error_code error;
  fs::create_directory(draft_, error);
  require_success(error, path_);
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

void AtomicFolder::commit() {
  sync_folder(draft_);
  if (is_present(path_)) remove_folder(path_);
  move_folder(draft_, path_);
  sync_folder(path_.has_parent_path() ? path_.parent_path() : ".");
}

bool has_folder_appeared(const Path& path) {
  std::error_code ignored;
  Path above;
  for (const Path& part : std::filesystem::absolute(path, ignored).parent_path())
    const std::filesystem::directory_iterator opened(above /= part, ignored);
  return is_folder(path);
}

void remove_folder(const Path& path) {
  const Path doomed = draft_of(path, ".removed");
  move_folder(path, doomed);
  std::error_code error;
  fs::remove_all(doomed, error);
  require_success(error, doomed);
}

void remove_drafts_in(const Path& folder) {
  std::error_code error;
  std::vector<Path> drafts;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (is_draft(entry.path().filename().string())) drafts.push_back(entry.path());
  }
  for (const Path& draft : drafts) fs::remove_all(draft, error);
}

int64_t free_bytes_in(const Path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  return error || space.capacity == 0 ? INT64_MAX
                                      : static_cast<int64_t>(std::min<uintmax_t>(space.available, INT64_MAX));
}

}  // namespace hone
