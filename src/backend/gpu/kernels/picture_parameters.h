// The parameters of the kernels on pixels and on runs of rows. They move pieces, as in row_parameters.h.
#pragma once

#include "backend/gpu/kernels/row_parameters.h"
#include "graph/frames.h"

namespace hone::gpu {

struct PatchesParameters {
  Extent extent;  // the pixels of `out`, and the columns of x
  View x, out;
  ConvolutionForm form;
  int first, channels;
  bool backwards;
};

// A thread takes all the taps of one input.
struct SortTapsParameters {
  Extent extent;  // the outputs and the inputs
  View weight;
  void* sorted;
  int64_t output_step, tap_step;
  int taps;
  bool goes_back;
};

struct UpsampleParameters {
  Extent extent;
  View small, large;
  Frames frames;
  bool backwards;
};

struct ModulateParameters {
  Extent extent;
  View x, scale, shift, residual, out;
  int run_rows;
  float offset;
};

// Block (x, y) sums `columns_pieces` pieces of the rows of part y, into that row of `partials`.
struct RunShape {
  View partials;
  int rows, parts;  // of a run
  int cols;
};

struct RunSumsParameters {
  RunShape shape;
  View a, b;
};

// For all the kernels of a group norm. Going backward, `out` is the gradient of x.
struct GroupNormParameters {
  Extent extent;
  RunShape shape;
  View x, weight, bias, stats, d_out, out, totals, means;
  int width;  // of a group
  float epsilon;
  bool silu;
};

// A block for each row.
struct SoftmaxParameters {
  View x;
  TypedView out;
  int cols;
};

}  // namespace hone::gpu
