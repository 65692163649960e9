// DeepSeek-V2 and V2-Lite: keys and values from one narrow latent, and many small experts beside shared ones.
#include <cmath>

#include "models/families.h"
#include "models/llama.h"

namespace hone {
namespace {

struct LatentConfig {
  explicit LatentConfig(const Fields& config)
      : qk_rope_head_dim(read_count(config, "qk_rope_head_dim", 64)),
        llama(config, {.head_dim = qk_rope_head_dim, .intermediate_size = 11008}),
        qk_nope_head_dim(read_count(config, "qk_nope_head_dim", 128)),
        v_head_dim(read_count(config, "v_head_dim", 128)),
        q_lora_rank(config.is_null("q_lora_rank") ? 0 : read_width(config, "q_lora_rank", 1536)),
        kv_lora_rank(read_width(config, "kv_lora_rank", 512)),
        attention_bias(config.flag("attention_bias", false)) {
    check_alias(config, "head_dim", "qk_rope_head_dim", qk_rope_head_dim);
    if (llama.num_key_value_heads != llama.num_attention_heads)
      config.reject("num_key_value_heads", "latent attention has a key for each head");
    if (v_head_dim > key_width()) config.reject("v_head_dim", "values may not be wider than keys");
    if (attention_bias && q_lora_rank == 0)
      config.reject("attention_bias", "it is implemented only with a q_lora_rank");
  }

  [[nodiscard]] int64_t key_width() const { return qk_nope_head_dim + qk_rope_head_dim; }

  int qk_rope_head_dim;
  LlamaConfig llama;
  int qk_nope_head_dim;
  int64_t v_head_dim, q_lora_rank, kv_lora_rank;
  bool attention_bias;
};

Tensor latent_attention(const Scope& self, const LatentConfig& config, const Tensor& x) {
  constexpr float epsilon = 1e-6F;
  const int heads = config.llama.num_attention_heads;
  const Rotary& rotary = config.llama.rotary;
  const int64_t q_width = heads * config.key_width();
  const Projection query =
      config.q_lora_rank > 0 ? Projection{"q_a_proj", config.q_lora_rank} : Projection{"q_proj", q_width};
  auto [q, compressed] =
      linears(self, x, {query, {"kv_a_proj_with_mqa", config.kv_lora_rank + config.qk_rope_head_dim}},
              {.bias = config.attention_bias});
  const Tensor shared_key = compressed.col_range(config.kv_lora_rank, config.qk_rope_head_dim);
  rotate(self, shared_key, {}, rotary, {.neighbours = true});
  if (config.q_lora_rank > 0)
    q = linear(self, head_norm(self / "q_a_layernorm", q, q.cols, epsilon), {"q_b_proj", q_width});
  rotate(self, q, {}, rotary, {.neighbours = true, .still = config.qk_nope_head_dim});

  const Tensor latent = head_norm(self / "kv_a_layernorm", compressed.col_range(0, config.kv_lora_rank),
                                  config.kv_lora_rank, epsilon);
  const Tensor both =
      linear(self, latent, {"kv_b_proj", heads * (config.qk_nope_head_dim + config.v_head_dim)});
  const auto [k, v] = split_latent(both, shared_key, heads, config.v_head_dim);
  const Tensor mixed =
      self_attention(self, q, k, v,
                     {.heads = heads,
                      .kv_heads = heads,
                      .scale = rotary.score_gain / std::sqrt(static_cast<float>(config.key_width())),
                      .dropout = config.llama.attention_dropout});
  return linear(self, mixed, {"o_proj", x.cols}, {.bias = config.attention_bias});
}

// As in DeepSeek's own code, weights that are normalised are not scaled.
void read_grouped_routing(const Fields& config, ExpertsForm& experts) {
  RouteForm& route = experts.route;
  if (config.text("scoring_func", "softmax") != "softmax")
    config.reject("scoring_func", "only softmax is implemented");
  if (config.flag("norm_topk_prob", false) && route.choices > 1) {
    route.scoring = Scoring::softmax_of_chosen;
  } else {
    route.scale = static_cast<float>(config.number("routed_scaling_factor", 0, 1e6, 1));
  }
  const std::string method = config.text("topk_method", "greedy");
  if (method == "greedy") return;
  if (method != "group_limited_greedy")
    config.reject("topk_method", "only greedy and group_limited_greedy are implemented");
  route.groups = read_heads(config, "n_group", experts.count);
  route.open_groups = static_cast<int>(
      config.integer("topk_group", ceil_div(route.choices, experts.count / route.groups), route.groups));
}

Balance read_layer_balance(const Fields& config) {
  const double alpha = config.number("aux_loss_alpha", 0, 1e6, 0);
  if (alpha == 0) return {};
  return {config.flag("seq_aux", true) ? Pool::row : Pool::layer, alpha};
}

}  // namespace

LanguageModel read_deepseek_v2(const Fields& config) {
  const LatentConfig latent(config);
  const LlamaConfig& llama = latent.llama;
  ExpertsForm experts = read_experts(config, "n_routed_experts", 64, std::nullopt);
  experts.width = read_width(config, "moe_intermediate_size", 1407);
  experts.activation = llama.hidden_act;
  read_grouped_routing(config, experts);
  if (read_count(config, "moe_layer_freq", 1) != 1) config.reject("moe_layer_freq", "only 1 is implemented");
  const int64_t dense_layers = config.integer("first_k_dense_replace", 0, std::ssize(llama.windows), 0);
  const int64_t shared =
      config.is_null("n_shared_experts") ? 0 : config.integer("n_shared_experts", 0, 1024, 2);
  const LinearForm form{.bias = config.flag("mlp_bias", false)};

  const auto attention = [latent](const Scope& layer, const Tensor& x, int) {
    return latent_attention(layer / "self_attn", latent, x);
  };
  const auto feed_forward = [=, dense_width = llama.intermediate_size](const Scope& layer, const Tensor& x,
                                                                       int i) {
    const Scope self = layer / "mlp";
    if (i < dense_layers) return gated_mlp(self, x, dense_width, experts.activation, form);
    const Tensor routed = mixture(self, x, experts);
    if (shared == 0) return routed;
    return add(routed,
               gated_mlp(self / "shared_experts", x, shared * experts.width, experts.activation, form));
  };
  LanguageModel model = llama_model(llama, {attention, feed_forward});
  model.experts = experts.census(llama.windows.size() - dense_layers, read_layer_balance(config));
  return model;
}

}  // namespace hone
