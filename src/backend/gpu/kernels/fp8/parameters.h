// The parameters of the kernels that make FP8. graph/ops/fp8.h says what they mean.
#pragma once

#include "backend/gpu/kernels/row_parameters.h"

namespace hone::gpu {

constexpr int quantize_held_pieces = 8;

struct QuantizeParameters {
  NormShape shape;  // a group is a row
  View x, codes;
  float* scales;
  float to_card;  // from a value to the number that has its code on this card
};

// A thread turns a patch of this many rows and columns in its registers, and a block so many patches.
constexpr int turned_rows = 16;
constexpr int turned_cols = 8;
constexpr int turned_patches = 16;  // down and across

struct TransposeParameters {
  View x, out;
  const float* x_scales;
  float* out_scales;
  int rows, cols;  // of x, without its padding
};

}  // namespace hone::gpu
