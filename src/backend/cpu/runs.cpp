// Ops on runs of rows, and on pixels.
#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/runs.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

void run_modulate(const Modulate& op) {
  for_each_row(op.x.rows, op.x.cols, [&](int64_t row) {
    const int64_t run = row / op.run_rows();
    const Row x(op.x, row), scale(op.by.scale, run), shift(op.by.shift, run), residual(op.by.residual, row);
    const Row out(op.out, row);
    for_each_vector(0, op.x.cols, [&](Columns at) {
      const Floats rest = (shift ? shift[at] : zeros()) + (residual ? residual[at] : zeros());
      out.set(at, hn::MulAdd(x[at], scale ? scale[at] + splat(op.by.offset) : splat(1), rest));
    });
  });
}

struct Terms {
  Floats first, second;
};

// Sums two terms over each run, into the two halves of its first row of `partials`. terms_of(row) gives a
// function of the columns.
template <typename TermsOf>
void sum_each_run(const Tensor& x, int64_t runs, const Tensor& partials, const TermsOf& terms_of) {
  const int64_t parts = partials.rows / runs, rows = x.rows / runs, each = ceil_div(rows, parts);
  for_each_row(partials.rows, each * x.cols, [&](int64_t part) {
    std::fill_n(row_of<float>(partials, part), partials.cols, 0.0F);
    const Row first(partials, part), second(partials, part, x.cols);
    for (int64_t i = part % parts * each; i < std::min((part % parts + 1) * each, rows); ++i) {
      const auto terms = terms_of(part / parts * rows + i);
      for_each_vector(0, x.cols, [&](Columns at) {
        const Terms both = terms(at);
        first.set(at, first[at] + both.first);
        second.set(at, second[at] + both.second);
      });
    }
  });
  for (int64_t part = 0; part < partials.rows; ++part) {
    const Row total(partials, part / parts * parts), own(partials, part);
    if (part % parts > 0)
      for_each_vector(0, partials.cols, [&](Columns at) { total.set(at, total[at] + own[at]); });
  }
}

// The rows that it leaves the sums in.
Tensor totals_in(Tensor partials, int64_t runs) {
  partials.stride *= partials.rows / runs;
  partials.rows = runs;
  return partials;
}

void run_run_sums(const RunSums& op) {
  sum_each_run(op.a, op.runs(), op.partials, [&](int64_t row) {
    return [a = Row(op.a, row), b = Row(op.b, row)](Columns at) {
      return Terms{a[at], b ? a[at] * b[at] : zeros()};
    };
  });
  const Tensor totals = totals_in(op.partials, op.runs());
  if (op.sums) run(Copy{totals.col_range(0, op.a.cols), op.sums});
  if (op.products) run(Copy{totals.col_range(op.a.cols, op.a.cols), op.products});
}

// One row, on its way through a group norm.
class Normalised {
 public:
  template <typename AnyOp>
  Normalised(const AnyOp& op, int64_t row)
      : run(row / (op.x.rows / op.form.runs)),
        x(op.x, row),
        mean(op.stats, run),
        scale(op.stats, run, op.x.cols),
        weight(op.weight, 0),
        bias(op.bias, 0),
        has_silu_(op.form.silu) {}

  [[nodiscard]] HWY_INLINE Floats normal(Columns at) const { return (x[at] - mean[at]) * scale[at]; }

  // The result, and its slope by what goes into the SiLU.
  [[nodiscard]] HWY_INLINE Terms result(Columns at) const {
    const Floats y = hn::MulAdd(normal(at), weight[at], bias[at]);
    if (!has_silu_) return {y, splat(1)};
    const Floats gate = splat(1) / (splat(1) + exp(hn::Neg(y)));
    return {y * gate, gate * hn::MulAdd(y, splat(1) - gate, splat(1))};
  }

  int64_t run;
  Row x, mean, scale, weight, bias;

 private:
  bool has_silu_;
};

// Each column is summed about its first value in the run, so that a large mean costs no digits.
void run_group_norm(const GroupNorm& op) {
  const int64_t rows = op.x.rows / op.form.runs, cols = op.x.cols, width = cols / op.form.groups;
  sum_each_run(op.x, op.form.runs, op.partials, [&](int64_t row) {
    return [x = Row(op.x, row), pivot = Row(op.x, row / rows * rows)](Columns at) {
      const Floats apart = x[at] - pivot[at];
      return Terms{apart, apart * apart};
    };
  });
  for (int64_t run = 0; run < op.form.runs; ++run) {
    const float* const sums = row_of<float>(totals_in(op.partials, op.form.runs), run);
    float* const pivots = row_of<float>(op.totals, run);
    copy_columns(Row(pivots), Row(op.x, run * rows), 0, cols);
    const auto count = static_cast<double>(rows);
    for (int64_t first = 0; first < cols; first += width) {
      double mean = 0, squares = 0;
      for (int64_t j = first; j < first + width; ++j)
        mean += (pivots[j] + sums[j] / count) / static_cast<double>(width);
      for (int64_t j = first; j < first + width; ++j)
        squares +=
            (sums[cols + j] + 2 * (pivots[j] - mean) * sums[j]) / count + std::pow(pivots[j] - mean, 2);
      const double variance = squares < 0 ? 0 : squares / static_cast<double>(width);
      std::fill_n(row_of<float>(op.stats, run) + first, width, static_cast<float>(mean));
      std::fill_n(row_of<float>(op.stats, run) + cols + first, width,
                  static_cast<float>(1 / std::sqrt(variance + op.form.epsilon)));
    }
  }
  for_each_row(op.x.rows, cols, [&](int64_t row) {
    const Normalised pixel(op, row);
    const Row out(op.out, row);
    for_each_vector(0, cols, [&](Columns at) { out.set(at, pixel.result(at).first); });
  });
}

void run_group_norm_backward(const GroupNormBackward& op) {
  const int64_t cols = op.x.cols, width = cols / op.form.groups, count = op.x.rows / op.form.runs * width;
  sum_each_run(op.x, op.form.runs, op.partials, [&](int64_t row) {
    return [pixel = Normalised(op, row), d_out = Row(op.d_out, row)](Columns at) {
      const Floats d_y = d_out[at] * pixel.result(at).second;
      return Terms{d_y, d_y * pixel.normal(at)};
    };
  });
  const Tensor totals = totals_in(op.partials, op.form.runs);
  if (op.d_bias) run(ColumnSum{totals.col_range(0, cols), op.d_bias});
  if (op.d_weight) run(ColumnSum{totals.col_range(cols, cols), op.d_weight});
  for (int64_t run = 0; run < op.form.runs; ++run) {
    for (int64_t first = 0; first < 2 * cols; first += width) {
      const float sum = dot(Row(totals, run, first), Row(op.weight, 0, first % cols), width);
      std::fill_n(row_of<float>(op.means, run) + first, width, sum / static_cast<float>(count));
    }
  }
  for_each_row(op.x.rows, cols, [&](int64_t row) {
    const Normalised pixel(op, row);
    const Row d_out(op.d_out, row), d_x(op.d_x, row), shift(op.means, pixel.run),
        stretch(op.means, pixel.run, cols);
    for_each_vector(0, cols, [&](Columns at) {
      const Floats d_normal = d_out[at] * pixel.result(at).second * pixel.weight[at];
      d_x.set(at, hn::NegMulAdd(stretch[at], pixel.normal(at), d_normal - shift[at]) * pixel.scale[at]);
    });
  });
}

void run_upsample(const Upsample& op) {
  for_each_row(op.small.rows, 4 * op.small.cols, [&](int64_t pixel) {
    const int top = pixel_when_doubled(op.frames, static_cast<int>(pixel)), below = top + 2 * op.frames.width;
    const Row small(op.small, pixel);
    const std::array corners{Row(op.large, top), Row(op.large, top + 1), Row(op.large, below),
                             Row(op.large, below + 1)};
    for_each_vector(0, op.small.cols, [&](Columns at) {
      if (op.backwards)
        return small.set(at, corners[0][at] + corners[1][at] + corners[2][at] + corners[3][at]);
      for (const Row& corner : corners) corner.set(at, small[at]);
    });
  });
}

void run_softmax(const Softmax& op) {
  for_each_row(op.x.rows, op.x.cols, [&](int64_t row) {
    const Row x(op.x, row), out(op.out, row);
    Floats most = splat(-INFINITY), sum = zeros();
    for_each_vector(0, op.x.cols, [&](Columns at) { most = hn::Max(most, at.only(x[at], -INFINITY)); });
    most = hn::MaxOfLanes(floats, most);
    for_each_vector(0, op.x.cols, [&](Columns at) { sum += at.only(exp(x[at] - most)); });
    const Floats scale = splat(1 / sum_of(sum));
    for_each_vector(0, op.x.cols, [&](Columns at) { out.set(at, exp(x[at] - most) * scale); });
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Modulate, run_modulate)
HONE_DISPATCH(RunSums, run_run_sums)
HONE_DISPATCH(GroupNorm, run_group_norm)
HONE_DISPATCH(GroupNormBackward, run_group_norm_backward)
HONE_DISPATCH(Upsample, run_upsample)
HONE_DISPATCH(Softmax, run_softmax)
}  // namespace hone::cpu
#endif
