#include "graph/ops/bags.h"

#include <algorithm>

#include "base/error.h"
#include "graph/graph.h"

namespace hone {

Tensor sum_bags(const Tensor& table, const Bags& bags, DType type) {
  expect(table.dtype == DType::f32 && bags.ids.is_dense() && bags.count() > 0,
         "a table of f32, and dense ids");
  const Tensor out = table.graph->temporary(type, bags.ids.rows, bags.count() * table.cols);
  table.graph->add(SumBags{table, bags, out});
  return out;
}

RowGradients row_gradients(const Bags& bags, const Tensor& d_out, int64_t table_rows) {
  expect(d_out.is_dense() && d_out.rows == bags.ids.rows && d_out.cols % bags.count() == 0,
         "a gradient for each bag");
  Graph& graph = *d_out.graph;
  const int64_t count = bags.ids.size();
  const RowUses uses{graph.temporary(DType::i32, count, 1), graph.temporary(DType::i32, count, 1),
                     table_rows};
  const int64_t tiles = std::min<int64_t>(ceil_div(count, 2 * row_chunk), most_sort_tiles);
  graph.add(SortUses{bags, uses, graph.temporary(DType::i32, 2, count),
                     graph.temporary(DType::i32, sort_digits, tiles + 1)});

  Tensor of_bags = d_out;
  of_bags.rows *= bags.count();
  of_bags.stride = of_bags.cols /= bags.count();
  return {uses, of_bags, graph.temporary(DType::f32, ceil_div(count, row_chunk), of_bags.cols)};
}

Tensor row_norms(const RowGradients& gradients) {
  Graph& graph = *gradients.of_bags.graph;
  const Tensor out = graph.temporary(DType::f32, gradients.uses.rows.rows, 1);
  graph.add(RowNorms{gradients, out});
  return out;
}

double RowStep::bytes() const {
  const int64_t of_a_row = (table.cols + moment1.cols + moment2.cols) * size_of(DType::f32);
  return gradients.bytes() + static_cast<double>(2 * std::min(norms.rows, table.rows) * of_a_row);
}

}  // namespace hone
