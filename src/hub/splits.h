// Which files of a folder or a repository make one split, by the rules of the `datasets` library.
#pragma once

#include <string>
#include <string_view>

#include "hub/file_names.h"

namespace hone::hub {

// NAME, NAME:SPLIT or NAME:CONFIG:SPLIT. A part that is empty takes its default.
struct DatasetName {
  std::string name;
  std::string config;
  std::string split;
  std::string preferred_split;  // the default, if the data has it
};

// Sorted, and never empty. It warns of files that look like data and belong to no split.
Names files_of_split(const DatasetName& wanted, const Names& files, std::string_view readme);

// The same among pictures. Their names may say anything, so only a folder with a split's very name counts.
Names pictures_in_split(const DatasetName& wanted, const Names& pictures, std::string_view readme);

// Those that hold data. Markdown counts only where nothing else does.
Names data_files_among(const Names& files);

// Whether their names put the files in more than one split.
bool mixes_splits(const Names& files);

}  // namespace hone::hub
