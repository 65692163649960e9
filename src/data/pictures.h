// Captioned pictures, from files with a caption beside each, and from the rows of tables.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/image.h"

namespace hone {

struct PictureOptions {
  std::string image_column;                    // empty for the usual names
  std::string caption_column;                  // likewise
  std::optional<std::string> instance_prompt;  // the caption of pictures that have none
  bool skip_bad_rows = false;
  std::string split;  // taken where a word names none and the data has it; else train is
  std::function<void(ImageSize, const std::string& name)> check;  // optional: what it refuses is a bad row
};

// Unless bad rows are skipped, only its header has been checked, and decode_image may yet refuse it.
struct CaptionedPicture {
  std::string name;  // for errors
  std::string caption;
  std::string bytes;  // encoded
  ImageSize size;     // upright
};

// The files that one word of --dataset stands for.
struct PictureSet {
  std::string name;
  std::vector<Path> tables;
  std::vector<Path> pictures;   // one below a table's folder counts only if a row names it
  std::vector<Path> held_back;  // a row that names one of these is of another split
};

// The rows of the tables in order, and then the other pictures. Refuses a set that gives none.
void read_pictures(const PictureSet& set, const PictureOptions& options,
                   const std::function<void(CaptionedPicture)>& visit);

}  // namespace hone
