// The ops that the passes of plan/products.h make.
#include <array>
#include <cmath>

#include "backend/check/check.h"
#include "base/error.h"
#include "plan/products.h"

namespace hone {
namespace {

struct Layer {
  int64_t tokens, inputs;
  std::vector<int64_t> widths;  // of its modules; one that is negative has no update
  int64_t rank;
  bool in_fp8 = false;
  bool has_bias = false;
};

// As nn/linear.cpp builds it.
void add_adapted_layer(Case& c, const Layer& layer) {
  int64_t outputs = 0;
  for (const int64_t width : layer.widths) outputs += std::abs(width);
  const float deviation = 1 / std::sqrt(static_cast<float>(layer.inputs));
  const Tensor x = c.activation(layer.tokens, layer.inputs);
  const Tensor low = matmul(x, c.weight(std::ssize(layer.widths) * layer.rank, layer.inputs, deviation),
                            {.transpose_b = true});
  const Tensor y =
      matmul(x, c.normal(outputs, layer.inputs, deviation), {.transpose_b = true, .in_fp8 = layer.in_fp8},
             layer.has_bias ? c.normal(1, outputs) : Tensor{});
  for (int64_t i = 0, first = 0; i < std::ssize(layer.widths); first += std::abs(layer.widths[i++])) {
    if (layer.widths[i] < 0) continue;
    matmul_into(y.col_range(first, layer.widths[i]), low.col_range(i * layer.rank, layer.rank),
                c.weight(layer.widths[i], layer.rank, 0.1F),
                {.transpose_b = true, .scale = 1.5F, .accumulate = true});
  }
  c.backward_from(y);
  narrow_products(c.graph);
  join_low_rank_products(c.graph);
}

void add_layer(Checks& checks, const std::string& name, const Layer& layer) {
  checks.list.push_back({fmt::format("{}, rank {}", name, layer.rank), DType::bf16, DType::f32,
                         [=](Case& c) { add_adapted_layer(c, layer); }, layer.in_fp8});
}

// Rows of very different sizes, one of them zero, and some far larger in one place.
Tensor uneven_rows(Case& c, int64_t rows, int64_t cols) {
  std::vector<float> numbers(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) {
    const int64_t row = i / cols;
    const float size = row == 2 ? 0 : std::exp2(static_cast<float>(row % 7 * -3 + (i % 1013 == 5 ? 12 : 0)));
    numbers[i] = size * (2 * random::uniform(random::draw_long(7, i)) - 1);
  }
  return c.values(DType::bf16, rows, cols, numbers);
}

}  // namespace

void add_low_rank_checks(Checks& checks) {
  add_layer(checks, "LoRA on three modules", {150, 136, {200, 40, 72}, 16});
  add_layer(checks, "LoRA on two modules of three, with a bias", {270, 72, {128, -128, 136}, 8, false, true});
  add_layer(checks, "LoRA on a wide module", {70, 264, {520}, 24});
  add_layer(checks, "LoRA of more than one step", {130, 136, {72, 64}, 72});
  add_layer(checks, "LoRA with nothing aligned", {37, 29, {21, 30}, 3});
  if (checks.large) add_layer(checks, "LoRA on large modules", {1100, 1032, {1024, 256, 256}, 16});

  checks.add("LoRA's gradients with too little workspace for one pass", DType::bf16, [](Case& c) {
    add_adapted_layer(c, {200, 16, {264}, 8});
    for (Op& op : c.graph.segments.front().ops) {
      if (auto* joined = std::get_if<LowRankBackward>(&op)) joined->workspace = c.graph.workspace(4400);
    }
  });
}

void add_fp8_checks(Checks& checks) {
  const auto add = [&](const std::string& name, DType gradients, const Checks::Build& build) {
    checks.list.push_back({"FP8 " + name, DType::bf16, gradients, build, true});
  };
  // The last are deep enough for Hopper to move its sums twice, and for other cards to split them.
  std::vector<std::array<int64_t, 3>> shapes{
      {1, 72, 40}, {37, 29, 51}, {136, 152, 264}, {300, 264, 40}, {72, 136, 4200}};
  if (checks.large) shapes.push_back({1056, 1160, 1032});
  for (const auto& [m, n, k] : shapes) {
    add(fmt::format("linear layer, {}x{}x{}", m, n, k), m == 136 ? DType::f32 : DType::bf16,
        [m = m, n = n, k = k](Case& c) {
          const Tensor x = c.activation(m, k);
          const Tensor weight = k > 4000 ? c.normal(n, k, 0.03F) : c.weight(n, k, 0.1F);
          const Tensor y =
              matmul(x, weight, {.transpose_b = true, .scale = 0.5F, .in_fp8 = true}, c.normal(1, n));
          if (k < 4000) c.backward_from(y);
          narrow_products(c.graph);
        });
  }
  for (const auto& [rows, cols] : {std::pair<int64_t, int64_t>{275, 136}, {9, 4099}, {3, 33000}}) {
    add(fmt::format("codes of uneven rows, {}x{}", rows, cols), DType::bf16,
        [rows = rows, cols = cols](Case& c) {
          const Fp8Matrix codes = fp8_temporary(c.graph, rows, cols);
          c.graph.add(Quantize{uneven_rows(c, rows, cols), codes});
          c.graph.add(Transpose{codes, fp8_temporary(c.graph, cols, rows)});
        });
  }
  add_layer(checks, "FP8 LoRA on three modules", {150, 136, {200, 40, 72}, 16, true, true});
  if (checks.large) add_layer(checks, "FP8 LoRA on large modules", {1100, 1032, {1024, 256, 256}, 16, true});
}

}  // namespace hone
