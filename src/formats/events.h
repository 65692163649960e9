// TensorBoard's event files, as far as scalars go.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/shared_file.h"

namespace hone {

// Events reach the file at flush(), and when the object ends. A failure to write throws RunError.
class EventFile {
 public:
  // Makes the folder if need be, and in it a new file, which TensorBoard reads after those already there.
  explicit EventFile(const Path& folder);
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  ~EventFile();

  // The format keeps the value as a float.
  void add_scalar(std::string_view tag, int64_t step, double value);

  // Tells TensorBoard to drop the earlier events of this step and later ones, which a resumed run repeats.
  void start_at(int64_t step);

  void flush();

 private:
  void add_event(int64_t step, std::string_view content);

  ResumableFile file_;
  std::string unwritten_;
};

}  // namespace hone
