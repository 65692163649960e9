#include <numbers>

#include "backend/cpu/kernels.h"
#include "graph/place.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

void run_add(const Add& op) {
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    const Row a(op.a, row), b(op.b, row), out(op.out, row);
    for_each_vector(first, end, [&](Columns at) { out.set(at, a[at] + b[at]); });
  });
}

void run_copy(const Copy& op) {
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    if (op.out.dtype != op.x.dtype) return copy_columns(Row(op.out, row), Row(op.x, row), first, end);
    const int64_t size = size_of(op.x.dtype);
    std::memmove(row_of<std::byte>(op.out, row) + first * size, row_of<std::byte>(op.x, row) + first * size,
                 (end - first) * size);
  });
}

void run_fill(const Fill& op) {
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    const Row out(op.out, row);
    const Floats value = splat(op.value);
    for_each_vector(first, end, [&](Columns at) { out.set(at, value); });
  });
}

HWY_INLINE Floats uniform(Words bits) {
  return (hn::ConvertTo(floats, hn::BitCast(ints, hn::ShiftRight<9>(bits))) + splat(0.5F)) * splat(0x1p-23F);
}

void run_fill_normal(const FillNormal& op) {
  for_each_run(op.out.as_one_row(), [&](int64_t, int64_t first, int64_t end) {
    const Row out(op.out, 0);
    const Words evens = hn::ShiftLeft<1>(hn::Iota(words, 0));
    for_each_vector(first, end, [&](Columns at) {
      const Floats radius =
          hn::Sqrt(splat(-2) * hn::Log(floats, uniform(draw_long(op.key, 2 * at.first, evens))));
      const Floats turns = uniform(draw_long(op.key, 2 * at.first + 1, evens));
      out.set(at,
              splat(op.deviation) * radius * hn::Cos(floats, splat(2 * std::numbers::pi_v<float>) * turns));
    });
  });
}

void run_accumulate(const Accumulate& op) {
  const random::Key key = random::draw(*row_of<random::Key>(op.key, 0), op.site);
  for_each_run(op.total.as_one_row(), [&](int64_t, int64_t first, int64_t end) {
    const Row x(op.x, 0), total(op.total, 0);
    for_each_vector(first, end,
                    [&](Columns at) { total.set(at, total[at] + x[at], draw_long(key, at.first)); });
  });
}

void run_dropout(const Dropout& op) {
  const random::Key step = *row_of<random::Key>(op.key, 0);
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), out(op.out, row);
    const Place& place = *row_of<Place>(op.places, row);
    const random::Key key = random::token_key(step, op.site, place.example, place.position);
    const Drop drop(op.probability);
    for_each_vector(first, end, [&](Columns at) {
      const Floats kept = drop(x[at], draw_long(key, at.first));
      out.set(at, op.accumulate ? out[at] + kept : kept);
    });
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Accumulate, run_accumulate)
HONE_DISPATCH(Add, run_add)
HONE_DISPATCH(Copy, run_copy)
HONE_DISPATCH(Dropout, run_dropout)
HONE_DISPATCH(Fill, run_fill)
HONE_DISPATCH(FillNormal, run_fill_normal)
}  // namespace hone::cpu
#endif
