// Which files of a folder or a repository hold the captioned pictures of one split.
#pragma once

#include "hub/splits.h"

namespace hone::hub {

// By its ending. Formats that we cannot read count too, so that they are refused rather than left out.
bool is_picture_name(std::string_view name);

struct PictureNames {
  Names tables;     // whose rows name or hold pictures
  Names pictures;   // of this split; the tables may name them
  Names held_back;  // the pictures of other splits
  Names needed;     // all that the reader may open
};

// It has tables or pictures. It warns of files that it has no use for.
PictureNames pictures_of_split(const DatasetName& wanted, const Names& files, std::string_view readme);

// For what a glob matches: the pictures, or if there are none, the tables.
PictureNames pictures_among(const Names& files);

}  // namespace hone::hub
