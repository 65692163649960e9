#include "graph/ops/latent.h"

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {

KeysAndValues split_latent(const Tensor& both, const Tensor& shared, int heads, int64_t value_width) {
  expect(both.cols % heads == 0 && both.cols / heads > value_width && both.rows == shared.rows,
         "a key's start and a value in each head");
  Graph& graph = *both.graph;
  const Tensor v = graph.temporary(both.dtype, both.rows, heads * value_width);
  const Tensor k = graph.temporary(both.dtype, both.rows, both.cols - v.cols + heads * shared.cols);
  graph.add(SplitLatent{both, shared, k, v, heads});
  return {k, v};
}

void SplitLatent::backward(Gradients& gradients) const {
  if (const Tensor d_k = gradients.of(k))
    both.graph->add(
        SplitLatentBackward{d_k, gradients.of(v), gradients.fresh(both), gradients.fresh(shared), heads});
}

}  // namespace hone
