// The pass that adds the backward ops to a graph.
#pragma once

#include <map>

#include "graph/graph.h"

namespace hone {

struct Differentiation {
  Tensor losses;
  Tensor d_losses;                // the weight of each loss in what is minimised
  std::map<int, Tensor> trained;  // from the buffer of each trained weight to its gradient
  Tensor rounding_key;            // optional: round additions to bf16 gradients stochastically

  // Further losses, as tensors of the segments before the last, each with its gradient.
  std::vector<std::pair<Tensor, Tensor>> seeds;
  // Buffers at which the backward pass ends, and which the repeated segment does not read. Their gradients
  // are written.
  std::map<int, Tensor> inputs;
};

// Appends the ops that add to the gradients of the trained weights, and none that lead to frozen ones alone.
// The backward ops of the last segment join it, so that a repeated loss head goes both ways on each chunk.
// Those of each earlier segment form a new one.
void differentiate(Graph& graph, const Differentiation& request);

}  // namespace hone
