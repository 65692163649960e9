// FP8 in the E4M3 encoding of the Open Compute Project, and its scales. GPU kernels include this file too.
//
// A value is a code times the scale of its row. Scales are powers of two, so dividing by one is exact: every
// device gets the same codes, and a code keeps its digits when it moves to another scale.
#pragma once

#include <cstdint>

namespace hone::fp8 {

constexpr float largest = 448;

// Rows of codes are padded with zeros to a multiple of this, which matrix units load at once.
constexpr int row_step = 16;

constexpr float power_of_two(int exponent) {
  return __builtin_bit_cast(float, static_cast<uint32_t>(127 + exponent) << 23);
}

// As an integer it orders sizes, with NaN above infinity. So the largest of a row does not hide a NaN.
constexpr uint32_t magnitude_of(float value) { return __builtin_bit_cast(uint32_t, value) & 0x7fffffffU; }

// The least scale at which a magnitude is in range. It is NaN for one that is not finite, and so is then
// every product with the row.
constexpr float scale_for(uint32_t magnitude) {
  if (magnitude >= 0x7f800000U) return __builtin_nanf("");
  const int exponent = static_cast<int>((magnitude + 0x1fffffU) >> 23) - 127 - 8;  // 448 is 1.75 * 2^8
  return power_of_two(exponent < -120 ? -120 : exponent);
}

constexpr float inverse_of(float scale) {
  return __builtin_bit_cast(float, 0x7f000000U - __builtin_bit_cast(uint32_t, scale));
}

constexpr float decode(uint8_t code) {
  if ((code & 0x7f) == 0x7f) return __builtin_nanf("");
  const int exponent = code >> 3 & 15;
  const auto digits = static_cast<float>((code & 7) + (exponent == 0 ? 0 : 8));
  return (code < 0x80 ? digits : -digits) * power_of_two(exponent == 0 ? -9 : exponent - 10);
}

// To the nearest, ties to even, and no further than the largest. It never gives -0, which is gfx942's NaN.
constexpr uint8_t encode(float value) {
  const uint32_t bits = magnitude_of(value);
  const auto size = __builtin_bit_cast(float, bits);
  const uint32_t small = __builtin_bit_cast(uint32_t, size + 0x1p14F) & 15;  // that sum has steps of 2^-9
  const uint32_t normal = ((bits + 0x7ffffU + (bits >> 20 & 1)) >> 20) - (120 << 3);
  const uint32_t code = size < 0x1p-6F ? small : normal < 0x7e ? normal : 0x7e;
  return static_cast<uint8_t>(value < 0 && code != 0 ? code | 0x80 : code);
}

}  // namespace hone::fp8
