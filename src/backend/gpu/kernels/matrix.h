// The operands and results of the kernels that multiply matrices. Host code includes this file too.
#pragma once

#include "backend/gpu/kernels/view.h"

namespace hone::gpu {

// Kernels move tiles in pieces of this size where they can.
constexpr int chunk_bytes = 16;

// The side of a fragment: the square that a wave multiplies at once.
constexpr int fragment_side = 16;

// How a tile in shared memory keeps the chunks of one column, in 8 consecutive rows, in different banks.
enum class Layout {
  padded,    // by a chunk after each row; addresses then differ by constants, which saves registers
  swizzled,  // by permuting the chunks of each row, which saves memory
};
constexpr int padding_of(Layout layout) { return layout == Layout::padded ? chunk_bytes : 0; }

// Beyond its rows and columns it reads as zero, and nothing is written.
struct Matrix {
  View view;
  int rows, cols;
  bool aligned;  // each row, and each head of a row, is whole chunks at aligned addresses

  [[nodiscard]] constexpr Matrix up_to(int row, int col) const { return {view, row, col, aligned}; }
};

// out = scale * sums + bias, added to what `out` holds if `accumulate`.
struct Result {
  Matrix out;
  bool is_f32;  // or else of the operands' type, like the bias
  bool accumulate;
  float scale;
  View bias;
};

// Work that is split among blocks leaves its sums in f32 matrices, one below the other. They are added in
// order, so every run gives the same bits.
struct SumPartsParameters {
  const float* parts;
  int count;
  Result result;
};
constexpr int sum_parts_threads = 256;

// Block (x, y) works for sum y.
constexpr int most_sums = 6;
struct ManySums {
  SumPartsParameters sums[most_sums];
};

// Results pass through shared memory, one row of fragments for each wave at a time.
constexpr int result_shared_bytes(int waves, int wave_cols) { return waves * fragment_side * wave_cols * 4; }

}  // namespace hone::gpu
