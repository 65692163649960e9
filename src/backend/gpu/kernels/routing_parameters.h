// The parameters of the kernels for graph/ops/routing.h.
#pragma once

#include "backend/gpu/kernels/row_parameters.h"
#include "graph/route_form.h"

namespace hone::gpu {

// A block takes a run of tokens, with a team of lanes for each.
constexpr int route_tokens = 32;
constexpr int route_team = row_threads / route_tokens;

struct RouteShape {
  int tokens, experts;
  RouteForm form;
};

// For the three kernels of a counting sort.
struct RouteParameters {
  RouteShape shape;
  View logits, probabilities, hits;
  int* experts;
  float* weights;
  int *slots, *offsets;
  int* counts;  // [experts, runs]
  int* totals;  // [experts]
  int runs;
};

struct RouteBackwardParameters {
  RouteShape shape;
  View logits, experts, d_weights, d_probabilities, d_logits;
};

// A wave for each slot.
struct SpreadParameters {
  View x, slots, weights, out, partners, dots;
  int tokens, choices, pieces;
};

struct CombineParameters {
  Extent extent;
  View y, slots, weights, out;
  int choices;
  bool accumulate;
};

}  // namespace hone::gpu
