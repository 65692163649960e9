#pragma once

#include "backend/gpu/kernels/device.h"

namespace hone::gpu::HONE_TARGET {

// A wave sets each of `sums` to the sum of the values before its own, and returns that of all. It can work in
// place.
HONE_DEVICE int sum_before_each(const int* values, int* sums, int count) {
  const int each = (count + wave_width - 1) / wave_width;
  const int begin = lane_index() * each, end = min(begin + each, count);
  int total = 0, before = 0;
#pragma unroll 8
  for (int i = begin; i < end; ++i) total += values[i];
#pragma unroll
  for (int mask = 1; mask < wave_width; mask *= 2) {
    const int other = shuffle_xor(total, mask);
    total += other;
    if ((lane_index() & mask) != 0) before += other;
  }
  for (int i = begin; i < end; ++i) {
    const int value = values[i];
    sums[i] = before;
    before += value;
  }
  return total;
}

}  // namespace hone::gpu::HONE_TARGET
