// The ops of a model, other than products and attention.
#include <utility>

#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

using Shape = std::pair<int64_t, int64_t>;

std::vector<Shape> row_shapes(const Checks& checks) {
  // The last three go past what a GPU holds at once: in its blocks, their registers, and shared memory.
  std::vector<Shape> shapes{{13, 37}, {9, 576}, {3, 4096}, {150, 264}, {2, 2051}, {2, 16400}};
  if (checks.large) shapes.insert(shapes.end(), {{5000, 768}, {300, 16384}});
  return shapes;
}

void add_norm_checks(Checks& checks, int64_t rows, int64_t cols) {
  checks.add_with_weights(fmt::format("RMS norm of a sum, {}x{}", rows, cols), [=](Case& c) {
    const auto [out, sum] = norm(c.activation(rows, cols), c.activation(rows, cols),
                                 c.weight(1, cols, 0.2F, 1), {}, {false, 1e-2F});
    c.backward_from(add(out, sum));
  });
  checks.add_with_weights(fmt::format("layer norm, {}x{}", rows, cols), [=](Case& c) {
    const Tensor x = c.activation(rows, cols, 1, 3);
    c.backward_from(norm(x, {}, c.weight(1, cols, 0.2F, 1), c.weight(1, cols), {true, 1e-5F}).out);
  });
  checks.add(fmt::format("frozen layer norm of a sum, {}x{}", rows, cols), [=](Case& c) {
    const Tensor x = c.activation(rows, cols);
    c.backward_from(norm(x, c.normal(rows, cols), c.normal(1, cols), c.normal(1, cols), {true, 1e-5F}).out);
  });
}

void add_activation_checks(Checks& checks, int64_t rows, int64_t cols) {
  using enum ActivationKind;
  for (const auto& [kind, name] : {std::pair{silu, "silu"},
                                   {gelu_tanh, "tanh gelu"},
                                   {gelu_erf, "gelu"},
                                   {relu, "relu"},
                                   {quick_gelu, "quick gelu"},
                                   {tanh, "tanh"}}) {
    checks.add(fmt::format("{}, {}x{}", name, rows, cols),
               [=, f = kind](Case& c) { c.backward_from(activate(f, c.activation(rows, cols, 3))); });
    checks.add(fmt::format("gated {}, {}x{}", name, rows, cols), [=, f = kind](Case& c) {
      const Tensor both = c.activation(rows, 2 * cols, 2);
      c.backward_from(activate(f, both.col_range(0, cols), both.col_range(cols, cols)));
    });
  }
  checks.add(fmt::format("clamp, {}x{}", rows, cols),
             [=](Case& c) { c.backward_from(hone::clamp(c.activation(rows, cols, 2), 1.5F)); });
  checks.add(fmt::format("clamped SwiGLU, {}x{}", rows, cols),
             [=](Case& c) { c.backward_from(clamped_swiglu(c.activation(rows, 2 * cols, 2), 2)); });
  checks.add(fmt::format("activations far from zero, {}x{}", rows, cols), [=](Case& c) {
    const Tensor x = c.activation(rows, cols, 100);
    c.backward_from(add(add(activate(silu, x), activate(gelu_tanh, x)), activate(gelu_erf, x)));
  });
}

void add_head_checks(Checks& checks, int64_t width) {
  checks.add_with_weights(fmt::format("norm of each head, {} wide", width), [=](Case& c) {
    const Tensor x = c.activation(11, 5 * width).col_range(width, 3 * width);
    c.backward_from(norm(x, {}, c.weight(1, width, 0.2F, 1), {}, {false, 1e-6F}).out);
  });
  checks.add(fmt::format("rope, heads {} wide", width), [=](Case& c) {
    const Tensor x = c.activation(23, 6 * width);
    rotate(x.col_range(0, 3 * width), x.col_range(3 * width, 2 * width), c.packed_places({7, 16}),
           c.normal(DType::f32, 16, width));
    c.backward_from(x);
  });
}

void add_rope_form_checks(Checks& checks, int still, int64_t turned) {
  const int64_t width = still + turned;
  for (const bool neighbours : {false, true}) {
    const std::string name = fmt::format("rope of {}, {} still and {} turned",
                                         neighbours ? "neighbours" : "halves", still, turned);
    checks.add(name, [=](Case& c) {
      const Tensor x = c.activation(9, 7 * width), places = c.packed_places({4, 5});
      const Tensor table = c.normal(DType::f32, 5, turned);
      rotate(x.col_range(0, 5 * width), x.col_range(5 * width, width), places, table, {neighbours, still});
      rotate(x.col_range(6 * width, width), {}, places, table, {neighbours, still});
      c.backward_from(x);
    });
  }
}

void add_latent_check(Checks& checks, int heads, int64_t own, int64_t shared, int64_t values) {
  checks.add(fmt::format("latent keys and values, {} heads of {}+{} and {}", heads, own, shared, values),
             [=](Case& c) {
               const Tensor ends = c.activation(7, 2 * shared).col_range(shared, shared);
               const auto [k, v] = split_latent(c.activation(7, heads * (own + values)), ends, heads, values);
               c.backward_from(add(k.col_range(0, v.cols), add(k.col_range(k.cols - v.cols, v.cols), v)));
             });
}

void add_loss_check(Checks& checks, int64_t classes, int64_t padded) {
  checks.add(fmt::format("cross entropy, {} classes in {}", classes, padded), [=](Case& c) {
    const Tensor labels = c.indices({0, static_cast<int>(classes) - 1, -1, 17, -100, 5});
    c.backward_from(cross_entropy(c.activation(labels.rows, padded, 4, -20), labels, classes));
  });
}

void add_index_checks(Checks& checks, int64_t cols) {
  checks.add_with_weights(fmt::format("embedding, {} wide", cols), [=](Case& c) {
    std::vector<int> tokens(300);
    for (int i = 0; i < 300; ++i) tokens[i] = i % 3 == 0 ? 4 : static_cast<int>(random::mix(i) % 90) - 1;
    c.backward_from(gather(c.weight(97, cols), c.indices(tokens)));
  });
  checks.add(fmt::format("distinct rows, {} wide", cols), [=](Case& c) {
    c.backward_from(gather(c.activation(12, cols), c.indices({11, 0, -1, 5, -1}), true));
  });
  checks.add(fmt::format("rows into a cache, {} wide", cols), [=](Case& c) {
    scatter(c.normal(9, cols), c.indices({7, 8, -1}), c.normal(3, 3 * cols).col_range(cols, cols),
            Scatter::Mode::assign);
  });
  checks.add(fmt::format("dropout, {} wide", cols), [=](Case& c) {
    const Tensor x = c.activation(19, cols);
    const Tensor places = c.packed_places({12, 7});
    c.backward_from(add(dropout(x, places, c.key(), 1, 0.1F), dropout(x, places, c.key(), 2, 0.6F)));
  });
}

// Of every `spacing` indices, one names a row that is frequent, rare or named only there; the rest, none.
void add_long_embedding_check(Checks& checks, int count, int spacing, int columns) {
  checks.add(fmt::format("embedding of {} indices, {} apart", count, columns), DType::bf16, [=](Case& c) {
    std::vector<int> tokens(count * columns, -1);
    for (int i = 0; i < count; i += spacing) {
      tokens[i * columns] = static_cast<int>(random::mix(i) % (i % 3 == 0 ? 2 : count / spacing));
    }
    Tensor index = c.indices(tokens);
    index.rows = count;
    index.stride = columns;
    c.backward_from(gather(c.weight(count / spacing, 24), index));
  });
}

}  // namespace

void add_layer_checks(Checks& checks) {
  for (const auto& [rows, cols] : row_shapes(checks)) add_norm_checks(checks, rows, cols);
  add_activation_checks(checks, 7, 29);
  add_activation_checks(checks, 5, 264);
  for (const int64_t width : {6, 64, 128}) add_head_checks(checks, width);
  add_rope_form_checks(checks, 0, 70);
  add_rope_form_checks(checks, 16, 32);
  add_rope_form_checks(checks, 3, 16);
  add_latent_check(checks, 3, 5, 6, 7);
  add_latent_check(checks, 9, 24, 8, 16);
  add_loss_check(checks, 37, 37);
  add_loss_check(checks, 9003, 9088);
  if (checks.large) add_loss_check(checks, 151669, 151680);
  for (const int64_t cols : {21, 520}) add_index_checks(checks, cols);
  add_long_embedding_check(checks, 4500, 37, 1);
  add_long_embedding_check(checks, 600, 7, 4);
  if (checks.large) add_long_embedding_check(checks, 32768, 1, 1);
}

}  // namespace hone
