// What the kernels of LowRankBackward and the host agree on.
#pragma once

#include "backend/gpu/kernels/matrix.h"
#include "backend/gpu/target.h"

namespace hone::gpu {

constexpr int low_rank_modules = 3;
constexpr int low_rank_waves = 4;
constexpr int low_rank_step = low_rank_waves * fragment_side;  // rows at a time
constexpr int low_rank_stages = 2;

constexpr int low_rank_strip(Family family) { return family == Family::mma ? 256 : 128; }
constexpr int low_rank_shared_bytes(Family family) {
  const int strip = low_rank_strip(family);
  return 2 * (low_rank_stages * low_rank_step * (strip + fragment_side) + strip * fragment_side);
}

// Block (x, y, z) has strip x of the columns of all d_y, part y of the rows, and fragment z of the rank.
struct LowRankParameters {
  struct Module {
    Matrix d_y, low, up;
    float* d_low_parts;  // one for each of its strips
    float* d_up_parts;   // one for each part of the rows
    int first_strip;     // past all of them, if there is no such module
  } modules[low_rank_modules];
  int part_rows;
};

}  // namespace hone::gpu
