// A batch of pictures is a tensor with a row for each pixel and a column for each channel. The pictures
// follow each other, and so do their lines. GPU kernels include this file too.
#pragma once

namespace hone {

struct Frames {
  int count = 1;
  int height = 1;
  int width = 1;

  [[nodiscard]] constexpr int area() const { return height * width; }
  [[nodiscard]] constexpr int pixels() const { return count * area(); }
  [[nodiscard]] constexpr Frames larger(int times) const { return {count, height * times, width * times}; }
  [[nodiscard]] constexpr Frames smaller(int times) const { return {count, height / times, width / times}; }
  bool operator==(const Frames&) const = default;
};

// A square of taps that moves over the pictures, beyond whose edges there are zeros.
struct ConvolutionForm {
  Frames in;
  int side = 3;
  int stride = 1;  // it divides the height and the width
  int lead = 1;    // how far the first tap lies above and to the left

  [[nodiscard]] constexpr int taps() const { return side * side; }
  [[nodiscard]] constexpr Frames out() const { return in.smaller(stride); }

  // The pixel of the input that a tap brings to one of the output, or -1.
  [[nodiscard]] constexpr int source(int pixel, int tap) const {
    const Frames to = out();
    const int y = pixel / to.width % to.height * stride + tap / side - lead;
    const int x = pixel % to.width * stride + tap % side - lead;
    if (y < 0 || x < 0 || y >= in.height || x >= in.width) return -1;
    return pixel / to.area() * in.area() + y * in.width + x;
  }

  // The other way round.
  [[nodiscard]] constexpr int destination(int pixel, int tap) const {
    const int y = pixel / in.width % in.height - tap / side + lead;
    const int x = pixel % in.width - tap % side + lead;
    if (y < 0 || x < 0 || y >= in.height || x >= in.width || y % stride != 0 || x % stride != 0) return -1;
    return pixel / in.area() * out().area() + y / stride * out().width + x / stride;
  }
};

// The first of the four pixels that one of `small` becomes at twice the size.
constexpr int pixel_when_doubled(Frames small, int pixel) {
  return pixel / small.width * 4 * small.width + pixel % small.width * 2;
}

}  // namespace hone
