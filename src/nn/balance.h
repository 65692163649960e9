// What training counts of the experts' use, and the losses that even it out.
//
// Each such loss is a sum over tokens and experts of a token's weight, the expert's probability, and the hits
// that the expert has in the token's pool. Hits have no gradient, so that of the probabilities is at hand
// without any further op to differentiate.
#pragma once

#include <utility>
#include <vector>

#include "graph/graph.h"

namespace hone {

// The tokens among which the experts are to be used evenly.
enum class Pool : uint8_t {
  none,
  model,  // those of a micro-batch, in all layers together. This loss alone is added to the one reported
  layer,  // the same, in each layer
  row,    // those of a row, in each layer
};

struct Balance {
  Pool pool = Pool::none;
  double coefficient = 0;
};

// Of a model that has experts.
struct ExpertCensus {
  int layers = 0;  // that have them
  int experts = 0;
  int choices = 0;
  Balance balance;
};

class Tally {
 public:
  // Each has a row for each token. Filler has zeros, and is a pool of its own.
  struct Inputs {
    Tensor live;     // f32, 1
    Tensor weights;  // f32
    Tensor pools;    // i32: the first token of its pool
  };

  // `totals` is f32, and is added to: the hits of each layer's experts, and then the reported loss.
  Tally(const ExpertCensus& census, const Inputs& inputs, const Tensor& totals);

  static int64_t totals_for(const ExpertCensus& census) {
    return int64_t{census.layers} * census.experts + 1;
  }

  // For each layer in turn.
  void add(const Routes& routes);

  // Gives each layer's probabilities with their gradient.
  std::vector<std::pair<Tensor, Tensor>> finish();

 private:
  Pool pool_;
  Inputs inputs_;
  Tensor totals_;
  Tensor hits_, probabilities_;  // their sums, if the pool is the model
  int64_t layer_ = 0;
  std::vector<std::pair<Tensor, Tensor>> gradients_;
};

}  // namespace hone
