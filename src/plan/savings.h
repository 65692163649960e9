// The passes that trade time for memory, once a graph is differentiated. None changes what is computed, but
// slices add to a gradient in several steps.
//
// They know a graph of three segments as forward, a repeated head and backward. A graph with no backward
// segment has nothing to recompute and no activations to offload.
#pragma once

#include "plan/program.h"

namespace hone {

// What a block makes again in the backward pass. Each level includes the one before.
enum class Recompute : uint8_t {
  nothing,
  cheap_ops,  // norms, activations and dropout
  products,   // all but the residual stream, attention's result and narrow products, such as LoRA's
  block,      // all but its input
  never,      // for what no level drops
};
constexpr int highest_recompute = static_cast<int>(Recompute::block);

struct Savings {
  double recompute = 0;   // a level; 1.25 takes a quarter of the blocks to level 2, and the rest to 1
  double offloaded = 0;   // the share of the blocks whose activations wait on the host
  int64_t slice = 0;      // the most tokens that go through an MLP at once; 0 is all
  int64_t lookahead = 0;  // the bytes that may be on their way to the device, and again from it
};

// How many of `count` things make up a share, and whether one is among them. They are spread evenly, so that
// their transfers have compute to hide behind, and the last comes last.
int count_of_share(double share, int count);
bool is_in_share(int index, double share, int count);

// How a program sums gradients over the ranks.
struct Summing {
  bool is_due = true;   // for those that are not divided, which can wait for a step's last micro-batch
  Tensor rounding_key;  // optional: add to a divided bf16 gradient stochastically
};

// Runs the five below in their order, with those of products.h in the middle. `state` says where named
// buffers lie.
void apply_savings(Graph& graph, const Savings& savings, const StateLayout& state,
                   const Summing& summing = {});

// Backward ops read copies of the dropped activations, each made just before its first use.
void recompute(Graph& graph, double level);

// The ops around each activation function run for one slice of the tokens after another, so that what only
// they use is the size of a slice.
void slice_tokens(Graph& graph, int64_t most_tokens);

// Each op that reads a packed weight gets a copy in the weight's own type, made just before it.
void unpack_weights(Graph& graph);

// Weights that are divided among the ranks are gathered a layer ahead of their use. A row of gradients is
// summed over the ranks behind the last op that adds to it: in place, or if it is divided, from a temporary
// into each rank's part.
void add_collectives(Graph& graph, const StateLayout& state, const Summing& summing);

// State that is not on the device is fetched for each segment that uses it, and sent back if it changed.
// An embedding or a sparse table on the host is read where it lies.
void add_transfers(Graph& graph, const Savings& savings, const StateLayout& state);

// The temporaries of blocks that the backward segment takes from the forward one.
std::vector<int> saved_activations(const Graph& graph);

}  // namespace hone
