// Moving the tokens' rows to their slots and back.
#include "backend/cpu/kernels.h"
#include "base/error.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/slots.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

Row row_in_slot(const Tensor& tensor, const Tensor& slots, int64_t token, int64_t choice) {
  const int64_t slot = row_of<int32_t>(slots, token)[choice];
  expect(slot >= 0 && slot < tensor.rows, "a slot that exists");
  return {tensor, slot};
}

Floats weight_of(const Tensor& weights, int64_t token, int64_t choice) {
  return splat(weights ? row_of<float>(weights, token)[choice] : 1);
}

void run_spread(const Spread& op) {
  for_each_row(op.x.rows, op.x.cols * op.slots.cols, [&](int64_t token) {
    const Row x(op.x, token);
    for (int64_t j = 0; j < op.slots.cols; ++j) {
      if (op.dots)
        row_of<float>(op.dots, token)[j] = dot(x, row_in_slot(op.partners, op.slots, token, j), op.x.cols);
      if (!op.out) continue;
      const Row out = row_in_slot(op.out, op.slots, token, j);
      const Floats weight = weight_of(op.weights, token, j);
      for_each_vector(0, op.x.cols, [&](Columns at) { out.set(at, x[at] * weight); });
    }
  });
}

void run_combine(const Combine& op) {
  const int64_t cols = op.out.cols;
  for_each_row(op.out.rows, cols * op.slots.cols, [&](int64_t token) {
    thread_local Scratch scratch;
    const Row sum(scratch.take(round_up(cols, lanes))), out(op.out, token);
    for_each_vector(0, cols, [&](Columns at) { sum.set({at.first}, op.accumulate ? out[at] : zeros()); });
    for (int64_t j = 0; j < op.slots.cols; ++j) {
      const Row y = row_in_slot(op.y, op.slots, token, j);
      const Floats weight = weight_of(op.weights, token, j);
      for_each_vector(0, cols,
                      [&](Columns at) { sum.set({at.first}, hn::MulAdd(y[at], weight, sum[{at.first}])); });
    }
    copy_columns(out, sum, 0, cols);
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Spread, run_spread)
HONE_DISPATCH(Combine, run_combine)
}  // namespace hone::cpu
#endif
