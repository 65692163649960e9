// The products of the experts, as plain ones.
#include "backend/cpu/kernels.h"
#include "backend/cpu/matmul.h"
#include "base/error.h"

namespace hone::cpu {
namespace {

// They are absent if the expert has none.
Tensor rows_of_expert(const Tensor& tensor, const Tensor& offsets, int64_t expert) {
  const int32_t* const bounds = row_of<int32_t>(offsets, 0) + expert;
  expect(0 <= bounds[0] && bounds[0] <= bounds[1] && bounds[1] <= tensor.rows, "offsets in order");
  return bounds[0] == bounds[1] ? Tensor{} : tensor.row_range(bounds[0], bounds[1] - bounds[0]);
}

}  // namespace

void run(const GroupedMatmul& op) {
  const auto [turned, scale, accumulate] = op.form;
  const int64_t k = op.a.cols, n = op.out.cols;
  std::vector<Matmul> products;
  for (int64_t expert = 0; expert < op.experts(); ++expert) {
    const Tensor a = rows_of_expert(op.a, op.offsets, expert);
    if (!a) continue;
    products.push_back({.a = a,
                        .b = matrix_of(op.b, expert, turned ? n : k, turned ? k : n),
                        .bias = op.bias ? op.bias.row_range(expert, 1) : Tensor{},
                        .out = rows_of_expert(op.out, op.offsets, expert),
                        .form = {false, turned, scale, accumulate}});
  }
  multiply_together(std::move(products));
}

void run(const GroupedOuterProduct& op) {
  std::vector<Matmul> products;
  for (int64_t expert = 0; expert < op.experts(); ++expert) {
    const Tensor out = matrix_of(op.out, expert, op.a.cols, op.b.cols);
    if (const Tensor a = rows_of_expert(op.a, op.offsets, expert)) {
      products.push_back({.a = a,
                          .b = rows_of_expert(op.b, op.offsets, expert),
                          .out = out,
                          .form = {true, false, op.scale, op.accumulate}});
    } else if (!op.accumulate) {
      run(Fill{out, 0});
    }
  }
  multiply_together(std::move(products));
}

}  // namespace hone::cpu
