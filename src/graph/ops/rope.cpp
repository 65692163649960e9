#include "graph/ops/rope.h"

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {

void rotate(const Tensor& q, const Tensor& k, const Tensor& places, const Tensor& table, RopeForm form) {
  const Rope op{q, k, places, table, false, form};
  expect(table.cols % 2 == 0 && q.cols % op.head_width() == 0 && k.cols % op.head_width() == 0,
         "whole heads of pairs");
  expect(q.rows == places.rows && (!k || k.rows == places.rows), "a place for each token");
  q.graph->add(op);
}

void Rope::backward(Gradients& gradients) const {
  q.graph->add(Rope{gradients.total(q), k ? gradients.total(k) : Tensor{}, places, table, !inverse, form});
}

}  // namespace hone
