// Cameras store a picture as the sensor saw it, and note in its EXIF data how it is to be turned.
#pragma once

#include "formats/image.h"

namespace hone::image {

// From an upright pixel to the stored one: the axes are swapped first, and then each may be reversed.
struct Orientation {
  bool swaps = false;
  bool reverses_x = false;
  bool reverses_y = false;
};

// EXIF data that is damaged asks for nothing, as in viewers.
Orientation orientation_in(std::string_view exif);

ImageSize upright(ImageSize size, Orientation orientation);
Image upright(Image image, Orientation orientation);

}  // namespace hone::image
