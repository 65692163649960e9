// DLRM (Naumov et al., 2019) with the low-rank cross layers of DCN V2 (Wang et al., 2021), as MLPerf has it.
// The config's fields are named after TorchRec's.
#include <cmath>

#include "models/recommender.h"
#include "nn/layers.h"
#include "nn/linear.h"

namespace hone {
namespace {

struct Config {
  std::vector<int64_t> bottom, top;
  int64_t cross_layers, rank;
};

// The last layer of the top gives the logit, and has no ReLU.
Tensor mlp(const Scope& self, const std::vector<int64_t>& widths, Tensor x, bool is_top) {
  for_each_layer(self, std::ssize(widths), [&](const Scope& /*layer*/, int i) {
    const bool gives_logit = is_top && i + 1 == std::ssize(widths);
    const Init init{Init::Kind::uniform, 1 / std::sqrt(static_cast<float>(x.cols))};
    x = linear(self, x, {std::to_string(i), widths[i]},
               {.bias = true, .is_precise = gives_logit, .init = init});
    if (!gives_logit) x = activate(ActivationKind::relu, x);
  });
  return x;
}

Tensor cross(const Scope& self, const Config& config, const Tensor& x0) {
  const Init glorot{Init::Kind::normal, std::sqrt(2 / static_cast<float>(x0.cols + config.rank))};
  Tensor x = x0;
  for_each_layer(self, config.cross_layers, [&](const Scope& layer, int /*index*/) {
    const Tensor low = linear(layer, x, {"v", config.rank}, {.init = glorot});
    x = modulate(linear(layer, low, {"w", x0.cols}, {.bias = true, .init = glorot}),
                 {.scale = x0, .residual = x});
  });
  return x;
}

}  // namespace

Recommender read_dlrm(const Fields& fields) {
  const Config config{sizes_in(fields, "dense_arch_layer_sizes", most_layer_width),
                      sizes_in(fields, "over_arch_layer_sizes", most_layer_width),
                      fields.integer("dcn_num_layers", 0, 1024),
                      fields.integer("dcn_low_rank_dim", 1, most_layer_width)};
  if (config.top.back() != 1) fields.reject("over_arch_layer_sizes", "it must end in 1, for the logit");
  const std::vector<int64_t> rows = sizes_in(fields, "num_embeddings_per_feature", most_table_rows);
  const std::vector<int64_t> bag_sizes = sizes_in(fields, "multi_hot_sizes", 1 << 16);
  if (bag_sizes.size() != rows.size())
    fields.reject("multi_hot_sizes", "it must be as long as \"num_embeddings_per_feature\"");

  TableStack stack{fields.integer("embedding_dim", 1, most_layer_width)};
  // TorchRec's are uniform, with this deviation. Normal ones can be made on the device.
  for (int i = 0; i < std::ssize(rows); ++i)
    stack.tables.push_back(
        {"tables." + std::to_string(i), i, rows[i], 1 / std::sqrt(3 * static_cast<float>(rows[i]))});
  return {.type = Recommender::Type::dlrm,
          .dense_features = fields.integer("num_dense_features", 0, most_layer_width),
          .bag_sizes = bag_sizes,
          .stacks = {stack},
          .logits = [config](const Scope& root, const Tensor& dense, std::span<const Tensor> bags) {
            const Tensor x0 =
                dense ? side_by_side({mlp(root / "bottom_mlp", config.bottom, dense, false), bags[0]})
                      : bags[0];
            return mlp(root / "top_mlp", config.top, cross(root / "cross", config, x0), true);
          }};
}

}  // namespace hone
