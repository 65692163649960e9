// The language model of Llama 4. Most layers have RoPE and see only their chunk; the others have no
// positions, and see everything.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "models/families.h"
#include "models/llama.h"

namespace hone {
namespace {

// Despite the field's name, a 1 stands for a layer that has RoPE.
std::vector<bool> read_rope_layers(const Fields& config, size_t layers) {
  const std::vector<int64_t> listed = config.integers("no_rope_layers");
  if (!listed.empty() && listed.size() < layers)
    config.reject("no_rope_layers", "it must have an entry for each layer");
  const int interval = read_count(config, "no_rope_layer_interval", 4);
  std::vector<bool> has_rope(layers);
  for (size_t i = 0; i < layers; ++i) has_rope[i] = listed.empty() ? (i + 1) % interval != 0 : listed[i] != 0;
  return has_rope;
}

std::vector<bool> read_expert_layers(const Fields& config, size_t layers) {
  const std::vector<int64_t> listed = config.integers("moe_layers");
  const int step = read_count(config, "interleave_moe_layer_step", 1);
  std::vector<bool> has_experts(layers);
  for (size_t i = 0; i < layers; ++i)
    has_experts[i] = config.has("moe_layers") ? std::ranges::count(listed, i) > 0 : (i + 1) % step == 0;
  return has_experts;
}

struct ChunkedConfig {
  explicit ChunkedConfig(const Fields& config)
      : llama(config, {.num_key_value_heads = 8,
                       .head_dim = 128,
                       .max_position_embeddings = 131072,
                       .rms_norm_eps = 1e-5,
                       .rope_theta = 500000}),
        has_rope(read_rope_layers(config, llama.windows.size())),
        is_chunked(config.has("layer_types") ? read_layer_types(config, has_rope.size(), "chunked_attention")
                                             : has_rope),
        attention_chunk_size(
            config.is_null("attention_chunk_size") ? 0 : read_length(config, "attention_chunk_size", 8192)),
        floor_scale(read_length(config, "floor_scale", 8192)),
        attn_scale(read_tuning(config) ? config.number("attn_scale", 0, 1e6, 0.1) : 0),
        attention_bias(config.flag("attention_bias", false)),
        use_qk_norm(config.flag("use_qk_norm", true)) {}

  // Early configs have a number for it.
  static bool read_tuning(const Fields& config) {
    constexpr std::string_view key = "attn_temperature_tuning";
    return config.has(key) && config.find(key)->is_number() ? *config.find(key) != 0 : config.flag(key, true);
  }

  LlamaConfig llama;
  std::vector<bool> has_rope, is_chunked;
  int attention_chunk_size, floor_scale;
  double attn_scale;
  bool attention_bias, use_qk_norm;
};

Tensor chunked_attention(const Scope& self, const ChunkedConfig& config, const Tensor& x, int layer) {
  const LlamaConfig& llama = config.llama;
  const int64_t q_width = llama.num_attention_heads * llama.head_dim;
  const int64_t kv_width = llama.num_key_value_heads * llama.head_dim;
  auto [q, k, v] = linears(self, x, {{"q_proj", q_width}, {"k_proj", kv_width}, {"v_proj", kv_width}},
                           {.bias = config.attention_bias});
  if (config.has_rope[layer]) {
    rotate(self, q, k, llama.rotary, {.neighbours = true});
    if (config.use_qk_norm) {
      q = weightless_head_norm(q, llama.head_dim, llama.rms_norm_eps);
      k = weightless_head_norm(k, llama.head_dim, llama.rms_norm_eps);
    }
  } else if (config.attn_scale > 0 && self.context().longest >= config.floor_scale) {
    scale_by_position(self, q, llama.head_dim,
                      [scale = config.attn_scale, floor = config.floor_scale](int64_t position) {
                        const int64_t floors = (position + 1) / floor;
                        return static_cast<float>(1 + scale * std::log1p(floors));
                      });
  }
  const Tensor mixed = self_attention(self, q, k, v,
                                      {.heads = llama.num_attention_heads,
                                       .kv_heads = llama.num_key_value_heads,
                                       .scale = 1 / std::sqrt(static_cast<float>(llama.head_dim)),
                                       .chunk = config.is_chunked[layer] ? config.attention_chunk_size : 0,
                                       .dropout = llama.attention_dropout});
  return linear(self, mixed, {"o_proj", x.cols}, {.bias = config.attention_bias});
}

}  // namespace

LanguageModel read_llama4(const Fields& config) {
  const ChunkedConfig chunked(config);
  ExpertsForm experts = read_experts(config, "num_local_experts", 16, 1);
  experts.width = chunked.llama.intermediate_size;
  experts.activation = chunked.llama.hidden_act;
  experts.route.scoring = Scoring::sigmoid;
  experts.weighs_inputs = true;
  experts.router = "router";
  experts.files = ExpertFiles::halves;
  const std::vector<bool> has_experts = read_expert_layers(config, chunked.has_rope.size());
  const int64_t dense_width = read_width(config, "intermediate_size_mlp", 16384);

  const auto attention = [chunked](const Scope& layer, const Tensor& x, int i) {
    return chunked_attention(layer / "self_attn", chunked, x, i);
  };
  const auto feed_forward = [=](const Scope& layer, const Tensor& x, int i) {
    const Scope self = layer / "feed_forward";
    if (!has_experts[i]) return gated_mlp(self, x, dense_width, experts.activation);
    const Tensor routed = mixture(self, x, experts);
    return add(routed, gated_mlp(self / "shared_expert", x, experts.width, experts.activation));
  };
  LanguageModel model = llama_model(chunked.llama, {attention, feed_forward});
  model.experts = experts.census(std::ranges::count(has_experts, true), read_balance(config));
  model.prefix_in_files = "language_model.";
  model.other_parts = {"vision_model.", "multi_modal_projector."};
  return model;
}

}  // namespace hone
