// Norms, rotation, activations and the loss.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "backend/reference/ops.h"

namespace hone::reference {
namespace {

struct Point {
  double value;
  double slope;
};

// Most activations are x times a gate between 0 and 1.
Point gate_at(ActivationKind kind, double x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (kind) {
    case ActivationKind::silu: {
      const double sigmoid = 1 / (1 + std::exp(-x));
      return {sigmoid, sigmoid * (1 - sigmoid)};
    }
    case ActivationKind::gelu_tanh: {
      const double t = std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
      return {(1 + t) / 2, (1 - t * t) / 2 * sqrt2 * inv_sqrtpi * (1 + 3 * 0.044715 * x * x)};
    }
    case ActivationKind::gelu_erf:
      return {std::erfc(-x / sqrt2) / 2, std::exp(-x * x / 2) * inv_sqrtpi / sqrt2};
    case ActivationKind::quick_gelu: {
      const auto [value, slope] = gate_at(ActivationKind::silu, 1.702 * x);
      return {value, 1.702 * slope};
    }
    case ActivationKind::relu:
    case ActivationKind::tanh:
    case ActivationKind::clamp: break;
  }
  return {x > 0 ? 1.0 : 0.0, 0};
}

Point clamped(double x, double limit) {
  return {std::clamp(x, -limit, limit), std::abs(x) <= limit ? 1.0 : 0.0};
}

Point activated(ActivationKind kind, double x, double limit = 0) {
  if (kind == ActivationKind::clamp) return clamped(x, limit);
  if (kind == ActivationKind::tanh) return {std::tanh(x), 1 - std::pow(std::tanh(x), 2)};
  const auto [gate, slope] = gate_at(kind, x);
  return {x * gate, gate + x * slope};
}

Point capped_swish(double x, double limit) {
  constexpr double steepness = 1.702;
  const auto [value, slope] = activated(ActivationKind::silu, steepness * std::min(x, limit));
  return {value / steepness, x <= limit ? slope : 0};
}

// The columns of one of the groups that a norm takes its statistics over.
Tensor group_of(const Tensor& tensor, int64_t group, int64_t width) {
  if (!tensor) return {};
  const int64_t groups = tensor.cols / width;
  return tensor.row_range(group / groups, 1).col_range(group % groups * width, width);
}

template <typename Term>
double mean_of(int64_t count, const Term& term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  return sum / static_cast<double>(count);
}

}  // namespace

void run(const Norm& op) {
  for_each_element(
      op.sum, [&](int64_t i, int64_t j) { set(op.sum, i, j, get(op.x, i, j) + get(op.residual, i, j)); });
  const int64_t width = op.weight.cols;
  for (int64_t group = 0; group < op.stats.rows; ++group) {
    const Tensor x = group_of(op.residual ? op.sum : op.x, group, width);
    const Tensor out = group_of(op.out, group, width);
    const double mean = op.form.centered ? mean_of(width, [&](int64_t j) { return get(x, 0, j); }) : 0;
    const double variance = mean_of(width, [&](int64_t j) { return std::pow(get(x, 0, j) - mean, 2); });
    const double scale = 1 / std::sqrt(variance + op.form.epsilon);
    set(op.stats, group, 0, mean);
    set(op.stats, group, 1, scale);
    for (int64_t j = 0; j < width; ++j) {
      set(out, 0, j, (get(x, 0, j) - mean) * scale * get(op.weight, 0, j) + get(op.bias, 0, j));
    }
  }
}

void run(const NormBackward& op) {
  const int64_t width = op.weight.cols;
  std::vector<double> d_weight(width);
  std::vector<double> d_bias(width);
  for (int64_t group = 0; group < op.stats.rows; ++group) {
    const Tensor x = group_of(op.x, group, width);
    const Tensor d_out = group_of(op.d_out, group, width);
    const Tensor d_sum = group_of(op.d_sum, group, width);
    const Tensor d_x = group_of(op.d_x, group, width);
    const double scale = get(op.stats, group, 1);
    const auto normal = [&](int64_t j) { return (get(x, 0, j) - get(op.stats, group, 0)) * scale; };
    const auto d_normal = [&](int64_t j) { return get(d_out, 0, j) * get(op.weight, 0, j); };
    const double shift = op.form.centered ? mean_of(width, d_normal) : 0;
    const double stretch = mean_of(width, [&](int64_t j) { return d_normal(j) * normal(j); });
    for (int64_t j = 0; j < width; ++j) {
      set(d_x, 0, j, (d_normal(j) - shift - stretch * normal(j)) * scale + get(d_sum, 0, j));
      d_weight[j] += get(d_out, 0, j) * normal(j);
      d_bias[j] += get(d_out, 0, j);
    }
  }
  for (int64_t j = 0; j < width; ++j) {
    set(op.d_weight, 0, j, get(op.d_weight, 0, j) + d_weight[j]);
    set(op.d_bias, 0, j, get(op.d_bias, 0, j) + d_bias[j]);
  }
}

void run(const Rope& op) {
  const int64_t half = op.table.cols / 2;
  for (const Tensor& x : {op.q, op.k}) {
    for_each_element(x, [&](int64_t token, int64_t col) {
      const int64_t channel = col % op.head_width() - op.form.still;
      if (channel < 0 || (op.form.neighbours ? channel % 2 == 1 : channel >= half)) return;
      const int64_t pair = op.form.neighbours ? channel / 2 : channel;
      const int64_t partner = col + (op.form.neighbours ? 1 : half);
      const int position = place_at(op.places, token).position;
      const double cos = get(op.table, position, pair);
      const double sin = get(op.table, position, half + pair) * (op.inverse ? -1 : 1);
      const double first = get(x, token, col);
      const double second = get(x, token, partner);
      set(x, token, col, first * cos - second * sin);
      set(x, token, partner, second * cos + first * sin);
    });
  }
}

void run(const Activation& op) {
  for_each_element(op.x, [&](int64_t i, int64_t j) {
    set(op.out, i, j, activated(op.kind, get(op.x, i, j), op.limit).value * (op.up ? get(op.up, i, j) : 1));
  });
}

void run(const ActivationBackward& op) {
  for_each_element(op.x, [&](int64_t i, int64_t j) {
    const auto [value, slope] = activated(op.kind, get(op.x, i, j), op.limit);
    set(op.d_x, i, j, get(op.d_out, i, j) * slope * (op.up ? get(op.up, i, j) : 1));
    set(op.d_up, i, j, get(op.d_out, i, j) * value);
  });
}

void run(const ClampedSwiglu& op) {
  for_each_element(op.out, [&](int64_t i, int64_t j) {
    const double up = clamped(get(op.x, i, 2 * j + 1), op.limit).value + 1;
    set(op.out, i, j, capped_swish(get(op.x, i, 2 * j), op.limit).value * up);
  });
}

void run(const ClampedSwigluBackward& op) {
  for_each_element(op.d_out, [&](int64_t i, int64_t j) {
    const Point gate = capped_swish(get(op.x, i, 2 * j), op.limit);
    const Point up = clamped(get(op.x, i, 2 * j + 1), op.limit);
    set(op.d_x, i, 2 * j, get(op.d_out, i, j) * gate.slope * (up.value + 1));
    set(op.d_x, i, 2 * j + 1, get(op.d_out, i, j) * gate.value * up.slope);
  });
}

void run(const CrossEntropy& op) {
  for (int64_t row = 0; row < op.logits.rows; ++row) {
    double most = -HUGE_VAL;
    double sum = 0;
    for (int64_t j = 0; j < op.classes; ++j) most = std::max(most, get(op.logits, row, j));
    for (int64_t j = 0; j < op.classes; ++j) sum += std::exp(get(op.logits, row, j) - most);
    const int label = index_at(op.labels, row);
    set(op.log_sums, row, 0, label < 0 ? 0 : most + std::log(sum));
    set(op.losses, row, 0, label < 0 ? 0 : most + std::log(sum) - get(op.logits, row, label));
  }
}

void run(const CrossEntropyBackward& op) {
  for_each_element(op.logits, [&](int64_t row, int64_t j) {
    const int label = index_at(op.labels, row);
    const double probability = std::exp(get(op.logits, row, j) - get(op.log_sums, row, 0));
    const double gradient = (probability - (j == label ? 1 : 0)) * get(op.d_losses, row, 0);
    set(op.logits, row, j, label < 0 || j >= op.classes ? 0 : gradient);
  });
}

void run(const Logistic& op) {
  for (int64_t i = 0; i < op.logits.rows; ++i) {
    const double logit = get(op.logits, i, 0), label = get(op.labels, i, 0);
    set(op.losses, i, 0, label < 0 ? 0 : std::log(1 + std::exp(logit)) - label * logit);
    set(op.d_logits, i, 0, label < 0 ? 0 : get(op.weight, 0, 0) * (1 / (1 + std::exp(-logit)) - label));
  }
}

}  // namespace hone::reference
