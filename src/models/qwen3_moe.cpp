// Qwen 3 with experts, in all layers or in some.
#include <algorithm>

#include "models/families.h"
#include "models/llama.h"

namespace hone {
namespace {

std::vector<bool> read_sparse_layers(const Fields& config, size_t layers) {
  const std::vector<int64_t> dense = config.integers("mlp_only_layers");
  const int step = read_count(config, "decoder_sparse_step", 1);
  std::vector<bool> is_sparse(layers);
  for (size_t i = 0; i < layers; ++i) is_sparse[i] = (i + 1) % step == 0 && std::ranges::count(dense, i) == 0;
  return is_sparse;
}

}  // namespace

LanguageModel read_qwen3_moe(const Fields& config) {
  LlamaConfig qwen(config,
                   {.num_key_value_heads = 4, .max_position_embeddings = 32768, .intermediate_size = 6144});
  qwen.qkv_bias = qwen.o_bias = config.flag("attention_bias", false);
  qwen.qk_norm = true;
  // Unlike in the dense models, a window is on every layer.
  if (config.flag("use_sliding_window", false) && !config.is_null("sliding_window"))
    std::ranges::fill(qwen.windows, read_length(config, "sliding_window", 4096));

  const char* count_key = config.has("num_local_experts") ? "num_local_experts" : "num_experts";
  ExpertsForm experts = read_experts(config, count_key, 128, 8);
  check_alias(config, "num_experts", count_key, experts.count);
  experts.width = read_width(config, "moe_intermediate_size", 768);
  experts.activation = qwen.hidden_act;
  experts.route.scoring =
      config.flag("norm_topk_prob", false) ? Scoring::softmax_of_chosen : Scoring::softmax;

  const std::vector<bool> is_sparse = read_sparse_layers(config, qwen.windows.size());
  LanguageModel model = llama_model(
      qwen, {.feed_forward = [=](const Scope& layer, const Tensor& x, int i) {
        return is_sparse[i] ? mixture(layer / "mlp", x, experts)
                            : gated_mlp(layer / "mlp", x, qwen.intermediate_size, qwen.hidden_act);
      }});
  model.experts = experts.census(std::ranges::count(is_sparse, true), read_balance(config));
  return model;
}

}  // namespace hone
