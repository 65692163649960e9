#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "backend/reference/ops.h"

namespace hone::reference {
namespace {

int& int_at(const Tensor& tensor, int64_t row, int64_t col) { return element<int32_t>(tensor, row, col); }

std::vector<double> row_at(const Tensor& tensor, int64_t row) {
  std::vector<double> values(tensor.cols);
  for (int64_t col = 0; col < tensor.cols; ++col) values[col] = get(tensor, row, col);
  return values;
}

// The indices, from the highest value down.
std::vector<int> ranked(const std::vector<double>& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int i) { return std::isnan(values[i]) ? -HUGE_VAL : values[i]; });
  return order;
}

std::vector<int> choose(const std::vector<double>& logits, const RouteForm& form) {
  const int each = static_cast<int>(logits.size()) / form.groups;
  std::vector<int> open, chosen;
  for (const int expert : ranked(logits)) {
    if (std::ranges::count(open, expert / each) == 0 && std::ssize(open) < form.open_groups)
      open.push_back(expert / each);
    if (std::ranges::count(open, expert / each) > 0) chosen.push_back(expert);
  }
  chosen.resize(form.choices);
  return chosen;
}

// Over some of the experts, with zeros for the others.
std::vector<double> softmax(const std::vector<double>& logits, std::span<const int> among) {
  double most = -HUGE_VAL, sum = 0;
  for (const int e : among) most = std::max(most, logits[e]);
  for (const int e : among) sum += std::exp(logits[e] - most);
  std::vector<double> shares(logits.size());
  for (const int e : among) shares[e] = std::exp(logits[e] - most) / sum;
  return shares;
}

std::vector<double> scores_of(std::vector<double> logits, std::span<const int> chosen, Scoring scoring) {
  if (scoring == Scoring::softmax) return softmax(logits, ranked(logits));
  if (scoring == Scoring::softmax_of_chosen) return softmax(logits, chosen);
  for (double& x : logits) x = 1 / (1 + std::exp(-x));
  return logits;
}

double through_softmax(const std::vector<double>& shares, const std::vector<double>& d_shares, int64_t e) {
  return shares[e] * (d_shares[e] - std::inner_product(shares.begin(), shares.end(), d_shares.begin(), 0.0));
}

Tensor rows_of(const Tensor& tensor, const Tensor& offsets, int64_t expert) {
  const int first = int_at(offsets, 0, expert);
  Tensor rows = tensor;
  rows.data += first * tensor.stride * size_of(tensor.dtype);
  rows.rows = int_at(offsets, 0, expert + 1) - first;
  return rows;
}

}  // namespace

void run(const Route& op) {
  const Routes& out = op.out;
  for (int64_t token = 0; token < op.logits.rows; ++token) {
    const std::vector<double> logits = row_at(op.logits, token);
    const std::vector<int> chosen = choose(logits, op.form);
    const std::vector<double> scores = scores_of(logits, chosen, op.form.scoring);
    for (int j = 0; j < op.form.choices; ++j) {
      int_at(out.experts, token, j) = chosen[j];
      set(out.weights, token, j, op.form.scale * scores[chosen[j]]);
    }
    const std::vector<double> probabilities = scores_of(logits, chosen, Scoring::softmax);
    for (int e = 0; e < op.logits.cols; ++e) {
      set(out.probabilities, token, e, probabilities[e]);
      set(out.hits, token, e, static_cast<double>(std::ranges::count(chosen, e)));
    }
  }
  int slot = 0;
  for (int e = 0; e <= op.logits.cols; ++e) {
    int_at(out.offsets, 0, e) = slot;
    for_each_element(out.experts, [&](int64_t token, int64_t j) {
      if (int_at(out.experts, token, j) == e) int_at(out.slots, token, j) = slot++;
    });
  }
}

void run(const RouteBackward& op) {
  for (int64_t token = 0; token < op.logits.rows; ++token) {
    const std::vector<double> logits = row_at(op.logits, token);
    const std::span<const int> chosen(&int_at(op.experts, token, 0), op.form.choices);
    const std::vector<double> scores = scores_of(logits, chosen, op.form.scoring);
    const std::vector<double> probabilities = scores_of(logits, chosen, Scoring::softmax);
    std::vector<double> d_scores(logits.size()), d_probabilities(logits.size());
    for (int j = 0; j < op.form.choices; ++j)
      d_scores[chosen[j]] = op.form.scale * get(op.d_weights, token, j);
    if (op.d_probabilities) d_probabilities = row_at(op.d_probabilities, token);
    for (int64_t e = 0; e < op.logits.cols; ++e) {
      const double own = op.form.scoring == Scoring::sigmoid ? d_scores[e] * scores[e] * (1 - scores[e])
                                                             : through_softmax(scores, d_scores, e);
      set(op.d_logits, token, e, own + through_softmax(probabilities, d_probabilities, e));
    }
  }
}

void run(const Spread& op) {
  for_each_element(op.slots, [&](int64_t token, int64_t j) {
    const int slot = int_at(op.slots, token, j);
    double dot = 0;
    for (int64_t col = 0; col < op.x.cols; ++col) {
      set(op.out, slot, col, get(op.x, token, col) * (op.weights ? get(op.weights, token, j) : 1));
      dot += get(op.x, token, col) * get(op.partners, slot, col);
    }
    set(op.dots, token, j, dot);
  });
}

void run(const Combine& op) {
  for_each_element(op.out, [&](int64_t token, int64_t col) {
    double sum = op.accumulate ? get(op.out, token, col) : 0;
    for (int64_t j = 0; j < op.slots.cols; ++j)
      sum += get(op.y, int_at(op.slots, token, j), col) * (op.weights ? get(op.weights, token, j) : 1);
    set(op.out, token, col, sum);
  });
}

void run(const GroupedMatmul& op) {
  const auto [turned, scale, accumulate] = op.form;
  const int64_t k = op.a.cols, n = op.out.cols;
  for (int64_t e = 0; e < op.experts(); ++e) {
    run(Matmul{rows_of(op.a, op.offsets, e),
               matrix_of(op.b, e, turned ? n : k, turned ? k : n),
               op.bias ? op.bias.row_range(e, 1) : Tensor{},
               rows_of(op.out, op.offsets, e),
               {},
               {false, turned, scale, accumulate}});
  }
}

void run(const GroupedOuterProduct& op) {
  for (int64_t e = 0; e < op.experts(); ++e) {
    run(Matmul{rows_of(op.a, op.offsets, e),
               rows_of(op.b, op.offsets, e),
               {},
               matrix_of(op.out, e, op.a.cols, op.b.cols),
               {},
               {true, false, op.scale, op.accumulate}});
  }
}

}  // namespace hone::reference
