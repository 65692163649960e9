#include "plan/savings.h"

#include <cmath>

#include "plan/products.h"

namespace hone {

int count_of_share(double share, int count) { return static_cast<int>(std::lround(share * count)); }

bool is_in_share(int index, double share, int count) {
  const int64_t chosen = count_of_share(share, count);
  return ceil_div((index + 1) * chosen, count) > ceil_div(index * chosen, count);
}

void apply_savings(Graph& graph, const Savings& savings, const StateLayout& state, const Summing& summing) {
  recompute(graph, savings.recompute);
  slice_tokens(graph, savings.slice);
  narrow_products(graph);
  join_low_rank_products(graph);
  unpack_weights(graph);
  add_collectives(graph, state, summing);
  add_transfers(graph, savings, state);
}

std::vector<int> saved_activations(const Graph& graph) {
  std::vector<int> saved;
  if (!graph.has_backward_segment()) return saved;
  std::vector<bool> is_seen(graph.buffers.size());
  for (const Op& op : graph.segments.back().ops) {
    for (const auto& [tensor, access] : uses_of(op)) {
      if (graph.buffers[tensor.buffer].block >= 0 && !is_seen[tensor.buffer]) saved.push_back(tensor.buffer);
      is_seen[tensor.buffer] = true;
    }
  }
  return saved;
}

}  // namespace hone
