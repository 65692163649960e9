#include "graph/ops/collective.h"

#include "graph/graph.h"

namespace hone {

AwaitCollective start_collective(Collective::Kind kind, const Tensor& whole, const Tensor& part) {
  const Collective op{kind, whole, part, static_cast<int>(whole.graph->segments.back().ops.size())};
  whole.graph->add(op);
  return {op};
}

void sum_over_ranks(const Tensor& whole) { whole.graph->add(start_collective(Collective::Kind::sum, whole)); }

void all_to_all(const Tensor& received, const Tensor& sent) {
  sent.graph->add(start_collective(Collective::Kind::all_to_all, received.as_one_row(), sent.as_one_row()));
}

}  // namespace hone
