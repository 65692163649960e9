// NeuMF, of He et al., "Neural Collaborative Filtering" (2017), with the names and first values of MLPerf's.
#include <cmath>

#include "models/recommender.h"
#include "nn/layers.h"
#include "nn/linear.h"

namespace hone {
namespace {

// With a variance of 1 / fan.
Init uniform_for(double fan) { return {Init::Kind::uniform, static_cast<float>(std::sqrt(3 / fan))}; }

// `factors` and `x` each hold a user's vector and then an item's.
Tensor neumf(const Scope& root, const std::vector<int64_t>& widths, const Tensor& factors, Tensor x) {
  for_each_layer(root / "mlp", std::ssize(widths) - 1, [&](const Scope& /*self*/, int i) {
    const Init glorot = uniform_for(static_cast<double>(x.cols + widths[i + 1]) / 2);
    x = activate(ActivationKind::relu,
                 linear(root / "mlp", x, {std::to_string(i), widths[i + 1]}, {.bias = true, .init = glorot}));
  });
  const int64_t half = factors.cols / 2;
  const Tensor both =
      side_by_side({modulate(factors.col_range(0, half), {.scale = factors.col_range(half, half)}), x});
  return linear(root, both, {"final", 1},
                {.bias = true, .is_precise = true, .init = uniform_for(static_cast<double>(both.cols))});
}

}  // namespace

Recommender read_ncf(const Fields& config) {
  const int64_t users = config.integer("num_users", 1, most_table_rows),
                items = config.integer("num_items", 1, most_table_rows);
  const std::vector<int64_t> widths = sizes_in(config, "mlp_layer_sizes", most_layer_width);
  if (widths.size() < 2 || widths.front() % 2 != 0)
    config.reject("mlp_layer_sizes",
                  "it must have the even width of a user and an item together, and then that of each layer");
  const auto stack = [&](const std::string& prefix, int64_t width) {
    return TableStack{width,
                      {{prefix + "_user_embed", 0, users, 0.01F}, {prefix + "_item_embed", 1, items, 0.01F}}};
  };
  return {.type = Recommender::Type::ncf,
          .bag_sizes = {1, 1},
          .stacks = {stack("mf", config.integer("mf_dim", 1, most_layer_width)),
                     stack("mlp", widths.front() / 2)},
          .logits = [widths](const Scope& root, const Tensor& /*dense*/, std::span<const Tensor> bags) {
            return neumf(root, widths, bags[0], bags[1]);
          }};
}

}  // namespace hone
