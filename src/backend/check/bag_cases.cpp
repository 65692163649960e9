// Sparse tables, and the loss of the models that have them.
#include <array>
#include <cmath>

#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

struct BagShape {
  int samples, table_rows, width;
};

// Four bags, of which one is empty, and a slot that is in none. The first names only three rows, so they fill
// chunks. Of the other ids, one in five is absent.
Bags bags_for(Case& c, BagShape shape) {
  constexpr int slots = 9;
  std::vector<int> ids(shape.samples * slots);
  for (int i = 0; i < std::ssize(ids); ++i) {
    const auto row = static_cast<int>(random::draw(1, i) % (i % slots < 2 ? 3 : shape.table_rows));
    ids[i] =
        i % slots == slots - 1 || (i > 0 && random::draw(2, i) % 5 == 0) ? -1 : shape.table_rows - 1 - row;
  }
  return {c.input(DType::i32, shape.samples, slots, std::as_bytes(std::span(ids))),
          c.indices({0, 2, 2, 3, 8})};
}

// The rate is large, so that a wrong step shows beside the weights.
RowStep row_step_of(Case& c, BagShape shape, RowRule rule) {
  const Bags bags = bags_for(c, shape);
  const auto [samples, rows, width] = shape;
  RowStep op{.rule = rule,
             .table = c.normal(DType::f32, rows, width),
             .form = {.beta1 = 0.9F, .beta2 = 0.95F, .epsilon = 0.01F, .max_norm = 20}};
  if (rule == RowRule::adam) op.moment1 = c.normal(DType::f32, rows, width, 0.3F);
  if (rule != RowRule::sgd)
    op.moment2 = c.normal(DType::f32, rows, rule == RowRule::rowwise_adagrad ? 1 : width, 0.02F, 0.2F);
  sum_bags(op.table, bags, c.dtype);
  op.gradients = row_gradients(bags, c.normal(samples, bags.count() * width), rows);
  op.norms = row_norms(op.gradients);
  op.schedule = c.values(DType::f32, 1, 3, std::array{0.5F, 0.271F, 0.143F});
  op.sum_squares = c.graph.temporary(DType::f32, 1, 1);
  sum_squares_into(op.sum_squares, op.norms);
  return op;
}

void add_row_checks(Checks& checks, BagShape shape) {
  using enum RowRule;
  for (const auto& [rule, name] :
       {std::pair{sgd, "SGD"}, {adagrad, "Adagrad"}, {rowwise_adagrad, "row-wise Adagrad"}, {adam, "Adam"}}) {
    checks.add(fmt::format("bags with {}, {} samples, a table of {}x{}", name, shape.samples,
                           shape.table_rows, shape.width),
               [=](Case& c) { c.graph.add(row_step_of(c, shape, rule)); });
  }
}

}  // namespace

void add_bag_checks(Checks& checks) {
  add_row_checks(checks, {9, 20, 5});
  add_row_checks(checks, {9, 300, 8});
  checks.add("bags of one sample, 520 wide",
             [](Case& c) { c.graph.add(row_step_of(c, {1, 4, 520}, RowRule::adagrad)); });
  checks.add("bags with popular rows",
             [](Case& c) { c.graph.add(row_step_of(c, {300, 256, 8}, RowRule::adam)); });
  checks.add("bags of a long table", DType::f32,
             [](Case& c) { c.graph.add(row_step_of(c, {60, 70'000, 1}, RowRule::sgd)); });
  checks.add("bags of a table on the host", [](Case& c) {
    const RowStep op = row_step_of(c, {9, 20, 16}, RowRule::adam);
    for (const Tensor& tensor : {op.table, op.moment1, op.moment2}) c.on_host(tensor);
    c.graph.add(op);
  });
  checks.add("bags whose step is skipped", DType::f32, [](Case& c) {
    RowStep op = row_step_of(c, {9, 20, 8}, RowRule::rowwise_adagrad);
    op.sum_squares = c.values(DType::f32, 1, 1, std::array{INFINITY});
    c.graph.add(op);
  });
  checks.add("binary cross entropy", DType::f32, [](Case& c) {
    std::vector<float> labels(301);
    for (size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<float>(i % 3) - 1;
    for (const float deviation : {1.0F, 100.0F})
      logistic(c.normal(301, 1, deviation), c.values(DType::f32, 301, 1, labels), c.normal(1, 1));
  });
  checks.add("products of elements", [](Case& c) {
    const Tensor x = c.activation(13, 48), first = x.col_range(0, 24);
    c.backward_from(
        modulate(x.col_range(24, 24),
                 {.scale = first, .shift = c.activation(13, 24), .residual = first, .offset = 1}));
  });
  if (!checks.large) return;
  add_row_checks(checks, {70'000, 30'000, 128});
  checks.add("bags of a very long table", DType::f32,
             [](Case& c) { c.graph.add(row_step_of(c, {70'000, 17'000'000, 1}, RowRule::sgd)); });
}

}  // namespace hone
