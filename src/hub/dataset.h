// From one word of --dataset to the local files that it stands for.
#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "hub/settings.h"

namespace hone {

// The word is a file, a glob, the prefix of a Megatron pair, a folder, or a data set on the Hub, which is
// fetched into the Hugging Face cache. The last two may end in :SPLIT or :CONFIG:SPLIT.
// The result is sorted and never empty. A Megatron pair appears once, as its .idx file.
// Throws InputError if the word is wrong, and RunError if the network fails.
std::vector<Path> locate_dataset(const std::string& word);

// The same, with settings that do not come from the environment.
std::vector<Path> locate_dataset(const std::string& word, const hub::Settings& settings);

// As in hub/picture_names.h.
struct PictureFiles {
  std::vector<Path> tables;
  std::vector<Path> pictures;
  std::vector<Path> held_back;
};

// For captioned pictures. Where the word names no split, `preferred_split` is taken if the data has it.
PictureFiles locate_pictures(const std::string& word, const std::string& preferred_split);
PictureFiles locate_pictures(const std::string& word, const std::string& preferred_split,
                             const hub::Settings& settings);

}  // namespace hone
