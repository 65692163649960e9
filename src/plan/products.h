// The passes that rewrite products. They come after those that repeat and slice ops, which so need to know
// plain products alone.
#pragma once

#include "graph/graph.h"

namespace hone {

// Each product that asks for FP8 gets ops in front of it that make its factors so. An activation is quantized
// once, and its codes serve the backward pass in its place.
void narrow_products(Graph& graph);

// Joins neighbouring products into the ops of graph/ops/low_rank.h.
void join_low_rank_products(Graph& graph);

// Where the codes and the scales of a matrix lie in a buffer that `is_kept_in_fp8`.
Fp8Matrix kept_in_fp8(const Tensor& matrix);
int64_t bytes_in_fp8(int64_t rows, int64_t cols);

}  // namespace hone
