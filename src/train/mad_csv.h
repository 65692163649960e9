// A benchmark's result as rows of the CSV files of ROCm's MAD.
#pragma once

#include "train/commands.h"

namespace hone {

class MadCsv {
 public:
  // Throws InputError if the file cannot be written, or holds something else.
  explicit MadCsv(Path file);

  // One row for each of the mode's metrics. `mode` is the word that was given for it, if any, since several
  // of MAD's modes are one of ours.
  void append(const Settings& settings, std::string_view mode, const Device& device, Ranks ranks,
              const BenchResult& result) const;

 private:
  Path file_;
};

}  // namespace hone
