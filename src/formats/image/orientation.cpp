#include "formats/image/orientation.h"

#include <algorithm>
#include <array>

#include "formats/image/codecs.h"

namespace hone::image {

Orientation orientation_in(std::string_view exif) {
  constexpr uint32_t orientation_tag = 0x112;
  constexpr uint32_t long_type = 4;
  constexpr size_t entry_bytes = 12;
  constexpr std::array<Orientation, 8> orientations{{{false, false, false},
                                                     {false, true, false},
                                                     {false, true, true},
                                                     {false, false, true},
                                                     {true, false, false},
                                                     {true, false, true},
                                                     {true, true, true},
                                                     {true, true, false}}};
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return {};
  const auto number = [&](size_t offset, size_t count) {
    return offset + count <= exif.size() ? number_from(exif.substr(offset, count), exif[0] == 'M') : 0;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    if (value >= 1 && value <= orientations.size()) return orientations.at(value - 1);
  }
  return {};
}

ImageSize upright(ImageSize size, Orientation orientation) {
  return orientation.swaps ? ImageSize{size.height, size.width} : size;
}

Image upright(Image image, Orientation orientation) {
  if (!orientation.swaps && !orientation.reverses_x && !orientation.reverses_y) return image;
  const auto [width, height] = image.size;
  Image turned{upright(image.size, orientation), std::vector<uint8_t>(image.rgb.size())};
  uint8_t* out = turned.rgb.data();
  for (int row = 0; row < turned.size.height; ++row) {
    for (int column = 0; column < turned.size.width; ++column) {
      size_t x = orientation.swaps ? row : column;
      size_t y = orientation.swaps ? column : row;
      if (orientation.reverses_x) x = width - 1 - x;
      if (orientation.reverses_y) y = height - 1 - y;
      out = std::copy_n(&image.rgb[(y * width + x) * 3], 3, out);
    }
  }
  return turned;
}

}  // namespace hone::image
