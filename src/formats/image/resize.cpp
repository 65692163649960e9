// One axis at a time, with weights in fixed point and bytes between the passes. Pillow rounds in those
// places, and the models were trained on what it gives.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "formats/image.h"

namespace hone {
namespace {

constexpr int weight_bits = 22;
constexpr int32_t half_a_level = 1 << (weight_bits - 1);

double reach_of(Filter filter) { return filter == Filter::bilinear ? 1 : filter == Filter::bicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double response_of(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= reach_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;  // Keys' cubic, a = -0.5
}

// The old pixels that make a new one.
struct Taps {
  size_t first = 0;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_along(int from, int to, Filter filter) {
  const double step = static_cast<double>(from) / to;
  const double widening = std::max(step, 1.0);
  const double reach = reach_of(filter) * widening;
  std::vector<Taps> all(to);
  std::vector<double> responses;
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * step;
    const int first = std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), from);
    double sum = 0;
    responses.clear();
    for (int old = first; old < end; ++old) {
      sum += responses.emplace_back(response_of(filter, (old - centre + 0.5) * (1 / widening)));
    }
    all[i].first = first;
    for (const double response : responses) {
      all[i].weights.push_back(static_cast<int32_t>(std::lround(response / sum * (1 << weight_bits))));
    }
  }
  return all;
}

uint8_t level_of(int32_t sum) { return std::clamp(sum >> weight_bits, 0, 255); }

Image blank_image(ImageSize size) {
  expect(size.width > 0 && size.height > 0, "an image with pixels");
  return {size, std::vector<uint8_t>(size_t{3} * size.width * size.height)};
}

Image with_width(const Image& image, int width, Filter filter) {
  Image result = blank_image({width, image.size.height});
  const std::vector<Taps> columns = taps_along(image.size.width, width, filter);
  uint8_t* out = result.rgb.data();
  for (size_t row = 0; row < image.rgb.size(); row += size_t{3} * image.size.width) {
    for (const Taps& taps : columns) {
      std::array sums{half_a_level, half_a_level, half_a_level};
      const uint8_t* in = &image.rgb[row + taps.first * 3];
      for (const int32_t weight : taps.weights) {
        sums = {sums[0] + in[0] * weight, sums[1] + in[1] * weight, sums[2] + in[2] * weight};
        in += 3;
      }
      out = std::ranges::transform(sums, out, level_of).out;
    }
  }
  return result;
}

Image with_height(const Image& image, int height, Filter filter) {
  Image result = blank_image({image.size.width, height});
  std::vector<int32_t> sums(size_t{3} * image.size.width);
  uint8_t* out = result.rgb.data();
  for (const Taps& taps : taps_along(image.size.height, height, filter)) {
    std::ranges::fill(sums, half_a_level);
    const uint8_t* in = &image.rgb[taps.first * sums.size()];
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += *in++ * weight;
    }
    out = std::ranges::transform(sums, out, level_of).out;
  }
  return result;
}

}  // namespace

Image resized(const Image& image, ImageSize size, Filter filter) {
  if (size == image.size) return image;
  if (size.width == image.size.width) return with_height(image, size.height, filter);
  if (size.height == image.size.height) return with_width(image, size.width, filter);
  // The order shows in the rounding. This is how Pillow 13 chooses it.
  if (image.size.height - size.height > std::max(2 * (image.size.width - size.width), 0)) {
    return with_width(with_height(image, size.height, filter), size.width, filter);
  }
  return with_height(with_width(image, size.width, filter), size.height, filter);
}

Image cropped(const Image& image, int left, int top, ImageSize size) {
  expect(left >= 0 && top >= 0 && size.width <= image.size.width - left &&
             size.height <= image.size.height - top,
         "a part that lies inside the image");
  Image part = blank_image(size);
  uint8_t* out = part.rgb.data();
  for (int64_t y = top; y < top + size.height; ++y) {
    out = std::copy_n(&image.rgb[(y * image.size.width + left) * 3], size_t{3} * size.width, out);
  }
  return part;
}

}  // namespace hone
