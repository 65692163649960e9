#include <numeric>

#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

struct Experts {
  std::vector<int> rows;  // of each
  int64_t k, n;

  [[nodiscard]] int64_t count() const { return std::ssize(rows); }
  [[nodiscard]] int64_t slots() const { return std::reduce(rows.begin(), rows.end()); }

  Tensor offsets(Case& c) const {
    std::vector<int> sums(rows.size() + 1);
    std::partial_sum(rows.begin(), rows.end(), sums.begin() + 1);
    return c.input(DType::i32, 1, count() + 1, std::as_bytes(std::span(sums)));
  }
};

// The gradient of its stack is added to.
Checks::Build trained_layer(const Experts& experts, GroupedForm form) {
  return [=](Case& c) {
    const Tensor x = c.activation(experts.slots(), experts.k);
    const Tensor stack = c.weight(experts.count(), experts.k * experts.n, 0.1F);
    const Tensor bias = c.weight(experts.count(), experts.n);
    c.backward_from(grouped_matmul(x, stack, experts.offsets(c), form, bias));
  };
}

// Here it is written, also for the experts with no rows.
Checks::Build product_of_activations(const Experts& experts, GroupedForm form) {
  return [=](Case& c) {
    const Tensor x = c.activation(experts.slots(), experts.k);
    const Tensor stack = c.activation(experts.count(), experts.k * experts.n, 0.1F);
    c.backward_from(grouped_matmul(x, stack, experts.offsets(c), form));
  };
}

// The rows start `shift` elements into those of wider tensors.
Checks::Build products_in_windows(const Experts& experts, int64_t shift) {
  return [=](Case& c) {
    const auto window = [&](int64_t cols) {
      return c.normal(experts.slots(), cols + 16).col_range(shift, cols);
    };
    const Tensor offsets = experts.offsets(c);
    const Tensor x = window(experts.k);
    const Tensor y = window(experts.n);
    const Tensor stack = c.normal(experts.count(), experts.k * experts.n);
    grouped_matmul_into(y, x, stack, offsets, {.scale = 0.06F, .accumulate = true},
                        c.normal(experts.count(), experts.n));
    const auto product = std::get<GroupedMatmul>(c.graph.segments.front().ops.back());
    const Tensor gradient = c.graph.temporary(c.gradient_dtype, stack.rows, stack.cols);
    c.graph.add(GroupedOuterProduct{x, y, offsets, gradient, product.workspace, 0.5F});
  };
}

Checks::Build adapted_layer(const Experts& experts, int64_t rank) {
  return [=](Case& c) {
    const auto [count, k, n] = std::tuple(experts.count(), experts.k, experts.n);
    const Tensor offsets = experts.offsets(c);
    const Tensor x = c.activation(experts.slots(), k);
    const Tensor y = grouped_matmul(x, c.normal(count * n, k, 0.1F), offsets, {.transpose_b = true});
    const Tensor low = grouped_matmul(x, c.weight(count * rank, k, 0.1F), offsets, {.transpose_b = true});
    grouped_matmul_into(y, low, c.weight(count * n, rank, 0.1F), offsets,
                        {.transpose_b = true, .scale = 2, .accumulate = true});
    c.backward_from(y);
  };
}

void add_large_grouped_checks(Checks& checks) {
  checks.add("experts with more tiles than a card has room for", DType::bf16,
             trained_layer({{3100, 0, 129, 1, 640, 383}, 136, 1160}, {}));
  std::vector<int> rows(64);
  for (size_t e = 0; e < rows.size(); ++e) rows[e] = static_cast<int>(e * e * 37 % 160);
  checks.add_with_weights("64 experts", trained_layer({rows, 264, 328}, {.transpose_b = true}));
  checks.add("64 experts whose gradients are written", DType::bf16,
             product_of_activations({rows, 328, 264}, {}));
}

}  // namespace

void add_grouped_checks(Checks& checks) {
  checks.add_with_weights("experts in large tiles", trained_layer({{150, 0, 70, 61}, 80, 264}, {}));
  checks.add("one expert with all rows",
             product_of_activations({{0, 0, 270, 0}, 136, 72}, {.transpose_b = true, .scale = 0.5F}));
  checks.add_with_weights("experts with nothing aligned",
                          trained_layer({{5, 0, 67, 1, 18}, 37, 29}, {.transpose_b = true}));
  checks.add("experts whose rows are whole tiles", DType::bf16,
             product_of_activations({{128, 64, 0}, 24, 40}, {}));
  for (const int64_t shift : {8, 3}) {
    checks.add_with_weights(fmt::format("experts with a scale, a bias and a sum, in windows at {}", shift),
                            products_in_windows({{131, 0, 69}, 72, 88}, shift));
  }
  checks.add("LoRA of rank 8 on experts", adapted_layer({{30, 0, 41}, 40, 72}, 8));

  std::vector<int> few(128);
  few[3] = few[64] = few[127] = 1;
  few[65] = 2;
  checks.add("five rows among 128 experts", [=](Case& c) {
    const Experts experts{few, 24, 72};
    grouped_matmul(c.normal(experts.slots(), experts.k), c.normal(experts.count() * experts.k, experts.n),
                   experts.offsets(c), {}, c.normal(experts.count(), experts.n));
  });
  if (checks.large) add_large_grouped_checks(checks);
}

}  // namespace hone
