#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/kernels.h"
#include "base/error.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/loss.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

float log_sum_exp(Row logits, int64_t classes) {
  constexpr float lowest = std::numeric_limits<float>::lowest();
  Floats highest = splat(lowest);
  for_each_vector(0, classes, [&](Columns at) { highest = hn::Max(highest, at.only(logits[at], lowest)); });
  highest = hn::MaxOfLanes(floats, highest);
  // Summed in stretches, lest a long tail of small terms vanish beside the largest.
  constexpr int64_t stretch = 64 * lanes;
  double total = 0;
  for (int64_t first = 0; first < classes; first += stretch) {
    Floats sum = zeros();
    for_each_vector(first, std::min(first + stretch, classes),
                    [&](Columns at) { sum += at.only(exp(logits[at] - highest)); });
    total += sum_of(sum);
  }
  return static_cast<float>(hn::GetLane(highest) + std::log(total));
}

void run_cross_entropy(const CrossEntropy& op) {
  for_each_row(op.logits.rows, op.classes, [&](int64_t row) {
    const int32_t label = *row_of<int32_t>(op.labels, row);
    expect(label < op.classes, "a label among the classes");
    const Row logits(op.logits, row);
    const float log_sum = label < 0 ? 0 : log_sum_exp(logits, op.classes);
    *row_of<float>(op.log_sums, row) = log_sum;
    *row_of<float>(op.losses, row) = label < 0 ? 0 : log_sum - hn::GetLane(logits[{label, 1}]);
  });
}

void run_cross_entropy_backward(const CrossEntropyBackward& op) {
  for_each_row(op.logits.rows, op.logits.cols, [&](int64_t row) {
    const int32_t label = *row_of<int32_t>(op.labels, row);
    const Row logits(op.logits, row);
    if (label >= 0) {
      const Floats log_sum = splat(*row_of<float>(op.log_sums, row));
      const Floats d_loss = splat(*row_of<float>(op.d_losses, row));
      const Floats at_label = (exp(logits[{label, 1}] - log_sum) - splat(1)) * d_loss;
      for_each_vector(0, op.classes, [&](Columns at) { logits.set(at, exp(logits[at] - log_sum) * d_loss); });
      logits.set({label, 1}, at_label);
    }
    for_each_vector(label < 0 ? 0 : op.classes, op.logits.cols, [&](Columns at) { logits.set(at, zeros()); });
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(CrossEntropy, run_cross_entropy)
HONE_DISPATCH(CrossEntropyBackward, run_cross_entropy_backward)

void run(const Logistic& op) {
  for_each_row(op.logits.rows, 8, [&](int64_t i) {
    const float logit = *row_of<float>(op.logits, i), label = *row_of<float>(op.labels, i);
    const float small = std::exp(-std::abs(logit)), chance = (logit < 0 ? small : 1) / (1 + small);
    *row_of<float>(op.losses, i) = label < 0 ? 0 : std::max(logit, 0.0F) - label * logit + std::log1p(small);
    *row_of<float>(op.d_logits, i) = label < 0 ? 0 : *row_of<float>(op.weight, 0) * (chance - label);
  });
}
}  // namespace hone::cpu
#endif
