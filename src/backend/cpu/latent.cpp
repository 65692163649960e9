#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/latent.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// Calls visit(in `both`, in k or v) on the runs of a token's channels that are one head's own.
template <typename Visit>
void for_each_own_run(const SplitLatent& op, int64_t token, const Visit& visit) {
  const int64_t width = op.both.cols / op.heads, values = op.v.cols / op.heads, own = width - values;
  for (int64_t head = 0; head < op.heads; ++head) {
    visit(Row(op.both, token, head * width), Row(op.k, token, head * (own + op.shared.cols)), own);
    visit(Row(op.both, token, head * width + own), Row(op.v, token, head * values), values);
  }
}

Row end_of_key(const SplitLatent& op, int64_t token, int64_t head) {
  return {op.k, token, op.k.cols / op.heads * (head + 1) - op.shared.cols};
}

void run_split_latent(const SplitLatent& op) {
  for_each_row(op.both.rows, op.both.cols, [&](int64_t token) {
    for_each_own_run(op, token,
                     [](Row both, Row part, int64_t count) { copy_columns(part, both, 0, count); });
    for (int64_t head = 0; head < op.heads; ++head)
      copy_columns(end_of_key(op, token, head), Row(op.shared, token), 0, op.shared.cols);
  });
}

void run_split_latent_backward(const SplitLatentBackward& op) {
  const SplitLatent d{op.d_both, op.d_shared, op.d_k, op.d_v, op.heads};
  for_each_row(d.both.rows, d.both.cols, [&](int64_t token) {
    for_each_own_run(d, token, [](Row both, Row part, int64_t count) { copy_columns(both, part, 0, count); });
    for_each_vector(0, d.shared.cols, [&](Columns at) {
      Floats sum = zeros();
      for (int64_t head = 0; head < d.heads; ++head) sum += end_of_key(d, token, head)[at];
      Row(d.shared, token).set(at, sum);
    });
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(SplitLatent, run_split_latent)
HONE_DISPATCH(SplitLatentBackward, run_split_latent_backward)
}  // namespace hone::cpu
#endif
