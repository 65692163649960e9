// Folders that appear and go whole, whenever the process or the machine stops. Failures throw RunError.
#pragma once

#include <cstdint>

#include "base/file.h"

namespace hone {

// It is filled beside `path`, and takes that name only at commit().
class AtomicFolder {
 public:
  explicit AtomicFolder(Path path);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  [[nodiscard]] const Path& draft() const { return draft_; }

  // Its files must have been synced. It replaces a folder of its name.
  void commit();

 private:
  Path path_;
  Path draft_;
};

// For one that another machine has just made. NFS remembers that a name was absent until its folder is
// opened.
bool has_folder_appeared(const Path& path);

void remove_folder(const Path& path);

// Removes what killed processes left of their AtomicFiles and AtomicFolders. No other may be at work there.
void remove_drafts_in(const Path& folder);

// The most there is, if the system does not say.
int64_t free_bytes_in(const Path& folder);

}  // namespace hone
