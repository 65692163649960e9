#include "backend/cpu/kernels.h"
#include "base/error.h"
#include "graph/place.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/rope.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

void turn_heads(const Rope& op, const Tensor& heads, int64_t token, int64_t position) {
  const int64_t half = op.table.cols / 2;
  const Row cosines(op.table, position), sines(op.table, position, half);
  const Floats direction = splat(op.inverse ? -1 : 1);
  const auto turned = [&](Columns at, const Neighbours& x) {
    const Floats cosine = cosines[at], sine = direction * sines[at];
    return Neighbours{hn::NegMulAdd(x.second, sine, x.first * cosine),
                      hn::MulAdd(x.first, sine, x.second * cosine)};
  };
  for (int64_t first = op.form.still; first < heads.cols; first += op.head_width()) {
    const Row front(heads, token, first), back(heads, token, first + half);
    if (op.form.neighbours) {
      for_each_vector(0, half, [&](Columns at) { set_pairs(front, at, turned(at, pairs_at(front, at))); });
    } else {
      for_each_vector(0, half, [&](Columns at) {
        const Neighbours x = turned(at, {front[at], back[at]});
        front.set(at, x.first);
        back.set(at, x.second);
      });
    }
  }
}

void run_rope(const Rope& op) {
  for_each_row(op.q.rows, op.q.cols + op.k.cols, [&](int64_t token) {
    const int position = row_of<Place>(op.places, token)->position;
    expect(position < op.table.rows, "angles for every position");
    turn_heads(op, op.q, token, position);
    turn_heads(op, op.k, token, position);
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Rope, run_rope)
}  // namespace hone::cpu
#endif
