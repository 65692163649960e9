// A tensor in MXFP4, as hone keeps it: the codes, two to a byte with the first in the low half, and then a
// byte of scale for each block. GPU kernels include this file too.
#pragma once

namespace hone::mxfp4 {

constexpr int block = 32;

// An element is its code's value times 2 to the power of (its scale - bias).
constexpr int bias = 127;

// A code is a sign, two bits of exponent and one of fraction.
constexpr float value_of(int code) {
  const int size = code & 7;
  const float magnitude =
      size < 4 ? 0.5F * static_cast<float>(size) : static_cast<float>((2 + (size & 1)) << (size / 2 - 2));
  return (code & 8) != 0 ? -magnitude : magnitude;
}

constexpr long long scales_at(long long elements) { return elements / 2; }
constexpr long long bytes_of(long long elements) { return scales_at(elements) + elements / block; }

}  // namespace hone::mxfp4
