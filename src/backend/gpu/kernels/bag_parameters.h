// The parameters of the kernels for graph/ops/bags.h.
#pragma once

#include "backend/gpu/kernels/row_parameters.h"
#include "graph/row_rule.h"

namespace hone::gpu {

struct BagsView {
  const int *ids, *bounds;
  int slots, count;
};

struct SumBagsParameters {
  Extent extent;
  View table, out;
  BagsView bags;
  int width;
};

struct UseList {
  int *rows, *bags;
};

// A thread for each use.
struct ListUsesParameters {
  BagsView bags;
  UseList out;
  int uses, table_rows;
};

// One pass of a radix sort. A wave takes a tile of the uses.
struct SortPassParameters {
  UseList from, to;
  int* counts;  // [sort_digits, tiles]
  int* totals;  // [sort_digits]
  int uses, tile, tiles;
  int shift, bits;
};

struct RowGradientsView {
  UseList list;
  View of_bags, partials;
  int uses, table_rows, width;
};

// The rows of `extent` are chunks.
struct RowChunksParameters {
  Extent extent;
  RowGradientsView gradients;
};

// A team of lanes for each use.
struct RowNormsParameters {
  RowGradientsView gradients;
  float* out;
  int team;
};

// The rows of `extent` are uses.
struct RowStepParameters {
  Extent extent;
  RowGradientsView gradients;
  View table, moment1, moment2;
  const float *norms, *schedule, *sum_squares;
  RowRule rule;
  float beta1, beta2, epsilon, max_norm;
};

}  // namespace hone::gpu
