// The ops that make, move and update weights.
#include <array>
#include <cmath>

#include "backend/check/check.h"
#include "base/error.h"
#include "graph/moment_code.h"

namespace hone {
namespace {

// The rate is large, so that a wrong step shows beside the weights.
OptimizerStep step_of(Case& c, int64_t count, bool adam, float max_norm) {
  OptimizerStep op{.weights = c.normal(1, count), .gradients = c.normal(1, count), .key = c.key()};
  if (adam) {
    op.moment1 = c.normal(1, count, 0.3F);
    op.moment2 = c.normal(c.dtype, 1, count, 0.02F, 0.2F);
  }
  op.schedule = c.values(DType::f32, 1, 3, std::array{0.5F, 0.271F, 0.143F});
  op.sum_squares = c.graph.temporary(DType::f32, 1, 1);
  op.form = {0.9F, 0.95F, 0.01F, 0.4F, count / 3, max_norm};
  sum_squares_into(op.sum_squares, op.gradients);
  return op;
}

OptimizerStep step_in_8_bits(Case& c, int64_t count) {
  OptimizerStep op = step_of(c, count, false, 20);
  op.moment1 = c.input(DType::u8, 1, count, c.random_bytes(count));
  op.moment2 = c.input(DType::u8, 1, count, c.random_bytes(count));
  op.scales = c.normal(DType::f32, count / moment_code::block, 2, 0.1F, 1);
  if (c.dtype == DType::f32) op.working = c.normal(DType::bf16, 1, count);
  return op;
}

void add_optimizer_checks(Checks& checks, int64_t count) {
  checks.add(fmt::format("AdamW on {}", count), [=](Case& c) { c.graph.add(step_of(c, count, true, 0)); });
  checks.add(fmt::format("clipped AdamW on {}", count),
             [=](Case& c) { c.graph.add(step_of(c, count, true, 20)); });
  checks.add(fmt::format("SGD on {}", count), [=](Case& c) { c.graph.add(step_of(c, count, false, 1e6F)); });
  checks.add(fmt::format("Adagrad on {}", count), [=](Case& c) {
    OptimizerStep op = step_of(c, count, true, 20);
    op.moment1 = {};
    c.graph.add(op);
  });
  checks.add(fmt::format("AdamW with a working copy on {}", count), DType::f32, [=](Case& c) {
    OptimizerStep op = step_of(c, count, true, 20);
    op.working = c.normal(DType::bf16, 1, count);
    c.graph.add(op);
  });
  checks.add(fmt::format("stochastic accumulation of {}", count), DType::bf16,
             [=](Case& c) { accumulate(c.normal(3, count), c.normal(3, count, 0.01F), c.key(), 9); });
  checks.add(fmt::format("{} normal values", count),
             [=](Case& c) { fill_normal(c.graph.temporary(c.dtype, 2, count), 77, 0.02F); });
}

}  // namespace

void add_update_checks(Checks& checks) {
  add_optimizer_checks(checks, 3001);
  add_optimizer_checks(checks, checks.large ? 3 << 20 : 8192);
  for (const int64_t count : {768, checks.large ? 3 << 20 : 8192})
    checks.add(fmt::format("8-bit AdamW on {}", count),
               [=](Case& c) { c.graph.add(step_in_8_bits(c, count)); });
  checks.add("AdamW with its state on the host", [](Case& c) {
    const OptimizerStep op = step_of(c, 1000, true, 20);
    for (const Tensor& tensor : {op.gradients, op.moment1, op.moment2}) c.on_host(tensor);
    c.graph.add(op);
  });
  for (const float bad : {NAN, INFINITY}) {
    checks.add(fmt::format("a step skipped for a norm of {}", bad), [=](Case& c) {
      for (OptimizerStep op : {step_of(c, 700, true, 1), step_in_8_bits(c, 768)}) {
        op.sum_squares = c.values(DType::f32, 1, 1, std::array{bad});
        c.graph.add(op);
      }
    });
  }
  checks.add("the norm of an unaligned row", [](Case& c) {
    sum_squares_into(c.graph.temporary(DType::f32, 1, 1), c.normal(1, 700).col_range(1, 698));
  });
  // More elements than a GPU launches threads for.
  checks.add("a sum of many short rows", DType::f32, [rows = checks.large ? 1'500'000 : 45'000](Case& c) {
    const Tensor x = c.normal(rows, 3);
    add(x, x);
  });
  for (const int64_t cols : {1, 19, 64}) {
    checks.add(fmt::format("windows {} wide, filled, copied and summed", cols), [=](Case& c) {
      const Tensor x = c.normal(700, 3 * cols);
      fill(x.col_range(0, cols), 1.5F);
      add_into(x.col_range(0, cols), x.col_range(0, cols), x.col_range(2 * cols, cols));
      for (const DType type : {DType::f32, DType::bf16})
        copy_into(c.graph.temporary(type, 700, cols), x.col_range(cols, cols));
      for (const DType type : {DType::f32, c.dtype})
        add_column_sums(c.normal(type, 1, cols, 30), x.col_range(0, cols));
    });
  }
}

}  // namespace hone
