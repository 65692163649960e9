#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "backend/reference/ops.h"

namespace hone::reference {
namespace {

struct UsedRow {
  int64_t first_use;
  std::vector<double> gradient;
};

std::map<int, UsedRow> used_rows(const RowGradients& gradients) {
  const auto& [rows, bags, table_rows] = gradients.uses;
  std::map<int, UsedRow> used;
  for (int64_t use = 0; use < rows.rows && index_at(rows, use) < table_rows; ++use) {
    UsedRow& row =
        used.try_emplace(index_at(rows, use), use, std::vector<double>(gradients.of_bags.cols)).first->second;
    for (int64_t col = 0; col < gradients.of_bags.cols; ++col)
      row.gradient[col] += get(gradients.of_bags, index_at(bags, use), col);
  }
  return used;
}

// Updates the moments of one element, unless they are its row's.
double direction_of(const RowStep& op, int row, int64_t col, double gradient) {
  if (op.rule == RowRule::sgd) return gradient;
  if (op.rule == RowRule::rowwise_adagrad)
    return gradient / (std::sqrt(get(op.moment2, row, 0)) + op.form.epsilon);
  if (op.rule == RowRule::adagrad) {
    set(op.moment2, row, col, get(op.moment2, row, col) + gradient * gradient);
    return gradient / (std::sqrt(get(op.moment2, row, col)) + op.form.epsilon);
  }
  set(op.moment1, row, col, op.form.beta1 * get(op.moment1, row, col) + (1.0 - op.form.beta1) * gradient);
  set(op.moment2, row, col,
      op.form.beta2 * get(op.moment2, row, col) + (1.0 - op.form.beta2) * gradient * gradient);
  return std::sqrt(get(op.schedule, 0, 2)) / get(op.schedule, 0, 1) * get(op.moment1, row, col) /
         (std::sqrt(get(op.moment2, row, col)) + op.form.epsilon);
}

}  // namespace

void run(const SumBags& op) {
  for_each_element(op.out, [&](int64_t sample, int64_t col) {
    const int64_t bag = col / op.table.cols;
    double sum = 0;
    for (int slot = index_at(op.bags.bounds, bag); slot < index_at(op.bags.bounds, bag + 1); ++slot) {
      if (const int id = element<int32_t>(op.bags.ids, sample, slot); id >= 0)
        sum += get(op.table, id, col % op.table.cols);
    }
    set(op.out, sample, col, sum);
  });
}

void run(const SortUses& op) {
  std::vector<std::pair<int64_t, int64_t>> uses;
  for (int64_t bag = 0; bag < op.bags.ids.rows * op.bags.count(); ++bag) {
    const int64_t sample = bag / op.bags.count(), own = bag % op.bags.count();
    for (int slot = index_at(op.bags.bounds, own); slot < index_at(op.bags.bounds, own + 1); ++slot) {
      if (const int id = element<int32_t>(op.bags.ids, sample, slot); id >= 0) uses.emplace_back(id, bag);
    }
  }
  std::ranges::sort(uses);
  uses.resize(op.bags.ids.size(), {op.out.table_rows, -1});
  for (int64_t i = 0; i < std::ssize(uses); ++i) {
    element<int32_t>(op.out.rows, i, 0) = static_cast<int32_t>(uses[i].first);
    element<int32_t>(op.out.bags, i, 0) = static_cast<int32_t>(uses[i].second);
  }
}

void run(const RowNorms& op) {
  run(Fill{op.out, 0});
  for (const auto& [row, used] : used_rows(op.gradients)) {
    double sum = 0;
    for (const double value : used.gradient) sum += value * value;
    set(op.out, used.first_use, 0, std::sqrt(sum));
  }
}

void run(const RowStep& op) {
  const double norm = std::sqrt(get(op.sum_squares, 0, 0));
  if (!std::isfinite(norm)) return;
  const double clip = op.form.max_norm > 0 ? std::min(1.0, op.form.max_norm / (norm + 1e-6)) : 1;
  for (const auto& [row, used] : used_rows(op.gradients)) {
    if (op.rule == RowRule::rowwise_adagrad) {
      const double squares = std::pow(clip * get(op.norms, used.first_use, 0), 2);
      set(op.moment2, row, 0, get(op.moment2, row, 0) + squares / static_cast<double>(op.table.cols));
    }
    for (int64_t col = 0; col < op.table.cols; ++col) {
      const double direction = direction_of(op, row, col, clip * used.gradient[col]);
      set(op.table, row, col, get(op.table, row, col) - get(op.schedule, 0, 0) * direction);
    }
  }
}

}  // namespace hone::reference
