#include "graph/ops/index.h"

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {

Tensor gather(const Tensor& table, const Tensor& index, bool distinct, const Tensor& taught) {
  expect(index.dtype == DType::i32 && index.cols == 1, "a column of indices");
  const Tensor out = table.graph->temporary(table.dtype, index.rows, table.cols);
  table.graph->add(Gather{table, index, out, distinct, taught});
  return out;
}

void Gather::backward(Gradients& gradients) const {
  if (const Tensor d_out = gradients.of(out)) {
    scatter(gradients.total(table), taught ? taught : index, d_out,
            distinct ? Scatter::Mode::add_distinct : Scatter::Mode::add);
  }
}

void scatter(const Tensor& table, const Tensor& index, const Tensor& x, Scatter::Mode mode) {
  expect(index.dtype == DType::i32 && index.cols == 1, "a column of indices");
  expect(index.rows == x.rows && table.cols == x.cols, "one index for each row, and rows of one width");
  table.graph->add(Scatter{x, index, table, mode});
}

void Scatter::backward(Gradients& gradients) const {
  if (!gradients.wanted(x)) return;
  if (const Tensor d_table = gradients.of(table)) x.graph->add(Gather{d_table, index, gradients.fresh(x)});
}

}  // namespace hone
