// Convolutions, and the ops on runs of rows.
#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/reference/ops.h"

namespace hone::reference {
namespace {

// Calls visit(pixel of the input, pixel of the output, tap) for each pair that a tap joins.
template <typename Visit>
void for_each_tap(const ConvolutionForm& form, const Visit& visit) {
  for (int to = 0; to < form.out().pixels(); ++to) {
    for (int tap = 0; tap < form.taps(); ++tap) {
      if (const int from = form.source(to, tap); from >= 0) visit(from, to, tap);
    }
  }
}

// One group of one run.
struct NormGroup {
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (int64_t row = run * rows; row < (run + 1) * rows; ++row) {
      for (int64_t col = first_col; col < first_col + cols; ++col) visit(row, col);
    }
  }

  template <typename Term>
  [[nodiscard]] double mean_of(const Term& term) const {
    double sum = 0;
    for_each([&](int64_t row, int64_t col) { sum += term(row, col); });
    return sum / static_cast<double>(rows * cols);
  }

  int64_t run, rows, first_col, cols;
};

std::vector<NormGroup> groups_of(const Tensor& x, const GroupNormForm& form) {
  std::vector<NormGroup> groups;
  for (int run = 0; run < form.runs; ++run) {
    for (int64_t col = 0; col < x.cols; col += x.cols / form.groups)
      groups.push_back({run, x.rows / form.runs, col, x.cols / form.groups});
  }
  return groups;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

void run(const Convolution& op) {
  const int taps = op.form.taps();
  std::vector<double> sums(op.out.size());
  for_each_tap(op.form, [&](int from, int to, int tap) {
    for (int64_t output = 0; output < op.weight.rows; ++output) {
      for (int64_t input = 0; input < op.weight.cols / taps; ++input) {
        const double weight = get(op.weight, output, input * taps + tap);
        if (op.backwards) {
          sums[from * op.out.cols + input] += weight * get(op.x, to, output);
        } else {
          sums[to * op.out.cols + output] += weight * get(op.x, from, input);
        }
      }
    }
  });
  for_each_element(op.out, [&](int64_t i, int64_t j) {
    set(op.out, i, j,
        sums[i * op.out.cols + j] + get(op.bias, 0, j) + (op.accumulate ? get(op.out, i, j) : 0));
  });
}

void run(const ConvolutionWeightBackward& op) {
  const int taps = op.form.taps();
  for_each_element(op.d_weight, [&](int64_t output, int64_t col) {
    double sum = get(op.d_weight, output, col);
    for (int to = 0; to < op.d_out.rows; ++to) {
      if (const int from = op.form.source(to, static_cast<int>(col % taps)); from >= 0)
        sum += get(op.d_out, to, output) * get(op.x, from, col / taps);
    }
    set(op.d_weight, output, col, sum);
  });
}

void run(const Patches& op) {
  for_each_element(op.out, [&](int64_t i, int64_t j) {
    const auto pixel = static_cast<int>(op.first + i), tap = static_cast<int>(j / op.x.cols);
    const int other = op.backwards ? op.form.destination(pixel, tap) : op.form.source(pixel, tap);
    set(op.out, i, j, other < 0 ? 0 : get(op.x, other, j % op.x.cols));
  });
}

void run(const SortTaps& op) {
  for_each_element(op.weight, [&](int64_t output, int64_t j) {
    const int64_t at = output * op.output_step() + j % op.taps * op.tap_step() + j / op.taps;
    if (op.way == SortTaps::Way::back) {
      set(op.weight, output, j, get(op.weight, output, j) + get(op.sorted, 0, at));
    } else {
      set(op.sorted, 0, at, get(op.weight, output, j));
    }
  });
}

void run(const Upsample& op) {
  const int64_t width = op.frames.width;
  for_each_element(op.small, [&](int64_t pixel, int64_t j) {
    double sum = 0;
    for (int corner = 0; corner < 4; ++corner) {
      const int64_t row = (pixel / width * 2 + corner / 2) * 2 * width + pixel % width * 2 + corner % 2;
      if (!op.backwards) set(op.large, row, j, get(op.small, pixel, j));
      sum += get(op.large, row, j);
    }
    if (op.backwards) set(op.small, pixel, j, sum);
  });
}

void run(const Modulate& op) {
  for_each_element(op.x, [&](int64_t i, int64_t j) {
    const int64_t run = i / op.run_rows();
    const double factor = op.by.scale ? op.by.offset + get(op.by.scale, run, j) : 1;
    set(op.out, i, j, get(op.by.residual, i, j) + get(op.x, i, j) * factor + get(op.by.shift, run, j));
  });
}

void run(const RunSums& op) {
  const int64_t rows = op.a.rows / op.runs();
  for_each_element(op.sums ? op.sums : op.products, [&](int64_t run, int64_t j) {
    double sum = 0, products = 0;
    for (int64_t i = run * rows; i < (run + 1) * rows; ++i) {
      sum += get(op.a, i, j);
      products += get(op.a, i, j) * get(op.b, i, j);
    }
    set(op.sums, run, j, sum);
    set(op.products, run, j, products);
  });
}

void run(const GroupNorm& op) {
  for (const NormGroup& group : groups_of(op.x, op.form)) {
    const double mean = group.mean_of([&](int64_t i, int64_t j) { return get(op.x, i, j); });
    const double variance =
        group.mean_of([&](int64_t i, int64_t j) { return std::pow(get(op.x, i, j) - mean, 2); });
    const double scale = 1 / std::sqrt(variance + op.form.epsilon);
    group.for_each([&](int64_t i, int64_t j) {
      const double y = (get(op.x, i, j) - mean) * scale * get(op.weight, 0, j) + get(op.bias, 0, j);
      set(op.out, i, j, op.form.silu ? y * logistic(y) : y);
      set(op.stats, group.run, j, mean);
      set(op.stats, group.run, op.x.cols + j, scale);
    });
  }
}

void run(const GroupNormBackward& op) {
  std::vector<double> d_weight(op.x.cols), d_bias(op.x.cols);
  for (const NormGroup& group : groups_of(op.x, op.form)) {
    const double mean = get(op.stats, group.run, group.first_col);
    const double scale = get(op.stats, group.run, op.x.cols + group.first_col);
    const auto normal = [&](int64_t i, int64_t j) { return (get(op.x, i, j) - mean) * scale; };
    const auto d_y = [&](int64_t i, int64_t j) {
      const double y = normal(i, j) * get(op.weight, 0, j) + get(op.bias, 0, j), gate = logistic(y);
      return get(op.d_out, i, j) * (op.form.silu ? gate * (1 + y * (1 - gate)) : 1);
    };
    const auto d_normal = [&](int64_t i, int64_t j) { return d_y(i, j) * get(op.weight, 0, j); };
    const double shift = group.mean_of(d_normal);
    const double stretch = group.mean_of([&](int64_t i, int64_t j) { return d_normal(i, j) * normal(i, j); });
    group.for_each([&](int64_t i, int64_t j) {
      set(op.d_x, i, j, (d_normal(i, j) - shift - stretch * normal(i, j)) * scale);
      d_weight[j] += d_y(i, j) * normal(i, j);
      d_bias[j] += d_y(i, j);
    });
  }
  for (int64_t j = 0; j < op.x.cols; ++j) {
    set(op.d_weight, 0, j, get(op.d_weight, 0, j) + d_weight[j]);
    set(op.d_bias, 0, j, get(op.d_bias, 0, j) + d_bias[j]);
  }
}

void run(const Softmax& op) {
  for (int64_t i = 0; i < op.x.rows; ++i) {
    double most = -HUGE_VAL, sum = 0;
    for (int64_t j = 0; j < op.x.cols; ++j) most = std::max(most, get(op.x, i, j));
    for (int64_t j = 0; j < op.x.cols; ++j) sum += std::exp(get(op.x, i, j) - most);
    for (int64_t j = 0; j < op.x.cols; ++j) set(op.out, i, j, std::exp(get(op.x, i, j) - most) / sum);
  }
}

}  // namespace hone::reference
