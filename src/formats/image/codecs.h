// The reader of each format. Refusals leave out the picture's name.
#pragma once

#include "formats/image.h"

namespace hone::image {

enum class Extent : uint8_t { header, pixels };

// A picture as it lies in its file.
struct Stored {
  Image image;            // with no pixels, if only the header was read
  std::string_view exif;  // from its byte order on; empty if there is none
};

Stored read_jpeg(std::string_view bytes, Extent extent);
Stored read_png(std::string_view bytes, Extent extent);

ImageSize checked_size(uint32_t width, uint32_t height);

// Of at most four bytes.
uint32_t number_from(std::string_view bytes, bool big_endian = true);

constexpr std::string_view exif_prefix{"Exif\0\0", 6};

}  // namespace hone::image
