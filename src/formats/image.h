// JPEG and PNG pictures. docs/pictures.md says what is mended on the way in, and what is refused. Any thread
// may call any of this.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

constexpr int64_t most_image_pixels = 200'000'000;  // the largest that phones take
constexpr int most_image_side = 65'500;             // as in libjpeg

struct ImageSize {
  int width = 0;
  int height = 0;

  bool operator==(const ImageSize&) const = default;
};

struct Image {
  ImageSize size;
  std::vector<uint8_t> rgb;  // rows from the top, 3 bytes a pixel
};

// Both tell the format by the bytes, turn the picture upright, and throw an InputError that starts with
// `name`. The first decodes no pixels, so it does not see damage among them. The second lays alpha over
// white.
ImageSize size_of_image(std::string_view bytes, std::string_view name);
Image decode_image(std::string_view bytes, std::string_view name);

// Whether they begin as a picture does, in a format that we read or in one that we refuse.
bool starts_as_image(std::string_view bytes);

std::string encode_png(const Image& image);

enum class Filter : uint8_t { bilinear, bicubic, lanczos };

// As Pillow's Image.resize, to the bit.
Image resized(const Image& image, ImageSize size, Filter filter);

// The part must lie inside the image.
Image cropped(const Image& image, int left, int top, ImageSize size);

}  // namespace hone
