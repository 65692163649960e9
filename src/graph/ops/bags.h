// Sparse tables. A sample sums a few rows of each, and a step touches only the rows that were used, so no
// gradient of a whole table ever exists. Tables and their moments are f32.
#pragma once

#include "graph/ops/optimizer.h"
#include "graph/row_rule.h"

namespace hone {

// The rows that some samples use. Bag j of a sample has its ids from bounds[j] up to bounds[j + 1]. A
// negative id stands for no row, and so must any that is in no bag.
struct Bags {
  Tensor ids;     // i32 [samples, slots], dense
  Tensor bounds;  // i32 [bags + 1, 1], dense

  [[nodiscard]] int64_t count() const { return bounds.rows - 1; }
};

// The sum of each bag's rows, with a sample's bags side by side.
struct SumBags {
  static constexpr const char* name = "sum_bags";
  Tensor table;
  Bags bags;
  Tensor out;

  Operands operands() { return {reads(table), reads(bags.ids), reads(bags.bounds), writes(out)}; }
  [[nodiscard]] double bytes() const {
    return static_cast<double>(bags.ids.size() * table.row_range(0, 1).bytes() + out.bytes());
  }
};
Tensor sum_bags(const Tensor& table, const Bags& bags, DType type);

// Each use of a row, as dense i32 columns: in the order of the rows, and for one row, in that of the samples.
// The slots with no id come last. Their row is the first past the table, and their bag is -1.
struct RowUses {
  Tensor rows;
  Tensor bags;  // counted through all the samples
  int64_t table_rows = 0;
};

struct SortUses {
  static constexpr const char* name = "sort_uses";
  Bags bags;
  RowUses out;
  Tensor spare;   // i32 [2, uses]
  Tensor counts;  // i32 [sort_digits, tiles + 1]

  Operands operands() {
    return {reads(bags.ids),  reads(bags.bounds), writes(out.rows),
            writes(out.bags), scratches(spare),   scratches(counts)};
  }
};

// The gradient of a table: that of a row is the sum of those of the bags that use it.
struct RowGradients {
  RowUses uses;
  Tensor of_bags;   // a row for each
  Tensor partials;  // scratch: f32, a row for each chunk of the uses

  [[nodiscard]] double bytes() const {
    return static_cast<double>(uses.rows.rows * of_bags.row_range(0, 1).bytes());
  }
};
// `d_out` is dense, and is the gradient of the result of `sum_bags`.
RowGradients row_gradients(const Bags& bags, const Tensor& d_out, int64_t table_rows);

// The L2 norm of each row's gradient, at its first use. The other uses get 0.
struct RowNorms {
  static constexpr const char* name = "row_norms";
  RowGradients gradients;
  Tensor out;  // f32 [uses, 1], dense

  Operands operands() {
    return {reads(gradients.of_bags), reads(gradients.uses.rows), reads(gradients.uses.bags),
            scratches(gradients.partials), writes(out)};
  }
  [[nodiscard]] double bytes() const { return gradients.bytes(); }
};
Tensor row_norms(const RowGradients& gradients);

// As OptimizerStep, for the rows that were used. They do not decay.
struct RowStep {
  static constexpr const char* name = "row_step";
  RowRule rule = RowRule::sgd;
  Tensor table;
  Tensor moment1, moment2;  // those that the rule has: as the table, or one dense column
  RowGradients gradients;
  Tensor norms;
  Tensor schedule, sum_squares;
  OptimizerForm form;

  Operands operands() {
    return {updates(table),
            updates(moment1),
            updates(moment2),
            reads(gradients.of_bags),
            reads(gradients.uses.rows),
            reads(gradients.uses.bags),
            scratches(gradients.partials),
            reads(norms),
            reads(schedule),
            reads(sum_squares)};
  }
  // As if no row were used twice, while there are rows enough.
  [[nodiscard]] double bytes() const;
};

}  // namespace hone
