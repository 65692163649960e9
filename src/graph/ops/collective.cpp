#include "graph/ops/collective.h"

#include "graph/graph.h"

namespace hone {

AwaitCollective start_collective(Collective::Kind kind, const Tensor& whole) {
  const Collective op{kind, whole, {}, static_cast<int>(whole.graph->segments.back().ops.size())};
  whole.graph->add(op);
  return {op};
}

void sum_over_ranks(const Tensor& whole) { whole.graph->add(start_collective(Collective::Kind::sum, whole)); }

}  // namespace hone
