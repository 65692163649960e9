// Products, movement and random numbers.
#include <cmath>
#include <map>
#include <numbers>

#include "backend/reference/ops.h"
#include "base/threads.h"

namespace hone::reference {

void run(const Matmul& op) {
  const MatmulForm& form = op.form;
  const int64_t depth = op.depth();
  parallel_for(op.out.rows, 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t j = 0; j < op.out.cols; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += (form.transpose_a ? get(op.a, k, i) : get(op.a, i, k)) *
                 (form.transpose_b ? get(op.b, j, k) : get(op.b, k, j));
        }
        if (op.a_scales) sum *= get(op.a_scales, 0, i) * get(op.b_scales, 0, j);
        set(op.out, i, j, form.scale * sum + get(op.bias, 0, j) + (form.accumulate ? get(op.out, i, j) : 0));
      }
    }
  });
}

void run(const UpdatedMatmul& op) {
  for (const Matmul& part : op.parts()) run(part);
}

void run(const LowRankBackward& op) {
  for (const Matmul& part : op.parts()) run(part);
}

void run(const ColumnSum& op) {
  for (int64_t col = 0; col < op.x.cols; ++col) {
    double sum = get(op.total, 0, col);
    for (int64_t row = 0; row < op.x.rows; ++row) sum += get(op.x, row, col);
    set(op.total, 0, col, sum);
  }
}

void run(const Gather& op) {
  for_each_element(op.out, [&](int64_t row, int64_t col) {
    const int source = index_at(op.index, row);
    set(op.out, row, col, source < 0 ? 0 : get(op.table, source, col));
  });
}

void run(const Scatter& op) {
  for (int64_t col = 0; col < op.x.cols; ++col) {
    std::map<int, double> sums;
    for (int64_t row = 0; row < op.x.rows; ++row) {
      if (index_at(op.index, row) >= 0) sums[index_at(op.index, row)] += get(op.x, row, col);
    }
    for (const auto& [row, sum] : sums) {
      set(op.table, row, col, op.mode == Scatter::Mode::assign ? sum : sum + get(op.table, row, col));
    }
  }
}

void run(const Add& op) {
  for_each_element(op.out,
                   [&](int64_t i, int64_t j) { set(op.out, i, j, get(op.a, i, j) + get(op.b, i, j)); });
}

void run(const Copy& op) {
  for_each_element(op.out, [&](int64_t i, int64_t j) { set(op.out, i, j, get(op.x, i, j)); });
}

void run(const Fill& op) {
  for_each_element(op.out, [&](int64_t i, int64_t j) { set(op.out, i, j, op.value); });
}

void run(const FillNormal& op) {
  for_each_element(op.out, [&](int64_t row, int64_t col) {
    const int64_t i = row * op.out.cols + col;
    const double radius = std::sqrt(-2 * std::log(double{random::uniform(random::draw_long(op.key, 2 * i))}));
    const double angle = 2 * std::numbers::pi * random::uniform(random::draw_long(op.key, 2 * i + 1));
    set(op.out, row, col, op.deviation * radius * std::cos(angle));
  });
}

void run(const Accumulate& op) {
  const random::Key key = random::draw(key_in(op.key), op.site);
  for_each_element(op.x, [&](int64_t i, int64_t j) {
    set_stochastic(op.total, i, j, get(op.total, i, j) + get(op.x, i, j),
                   random::draw_long(key, i * op.x.cols + j));
  });
}

void run(const Dropout& op) {
  for_each_element(op.x, [&](int64_t i, int64_t j) {
    const Place place = place_at(op.places, i);
    const random::Key key = random::token_key(key_in(op.key), op.site, place.example, place.position);
    const bool kept = random::draw(key, j) >= random::drop_threshold(op.probability);
    const double value = kept ? get(op.x, i, j) / (1.0 - op.probability) : 0;
    set(op.out, i, j, value + (op.accumulate ? get(op.out, i, j) : 0));
  });
}

}  // namespace hone::reference
