// Llama 2, 3, 3.1, 3.2 and 3.3, and SmolLM2.
#include "models/llama.h"

#include <cmath>

#include "models/families.h"
#include "nn/linear.h"

namespace hone {

Tensor llama_attention(const Scope& self, const LlamaConfig& config, const Tensor& x, int window) {
  const int64_t q_width = config.num_attention_heads * config.head_dim;
  const int64_t kv_width = config.num_key_value_heads * config.head_dim;
  auto [q, k, v] = linears(self, x, {{"q_proj", q_width}, {"k_proj", kv_width}, {"v_proj", kv_width}},
                           {.bias = config.qkv_bias});
  if (config.qk_norm) {
    q = head_norm(self / "q_norm", q, config.head_dim, config.rms_norm_eps);
    k = head_norm(self / "k_norm", k, config.head_dim, config.rms_norm_eps);
  }
  rotate(self, q, k, config.rotary);
  const Tensor sinks = config.sinks ? (self / "sinks").vector(config.num_attention_heads, 0) : Tensor{};
  const Tensor mixed = self_attention(self, q, k, v,
                                      {.heads = config.num_attention_heads,
                                       .kv_heads = config.num_key_value_heads,
                                       .scale = 1 / std::sqrt(static_cast<float>(config.head_dim)),
                                       .window = window,
                                       .dropout = config.attention_dropout},
                                      {.sinks = sinks});
  return linear(self, mixed, {"o_proj", config.hidden_size}, {.bias = config.o_bias});
}

namespace {

Tensor decoder(const Scope& self, const LlamaConfig& config, const Sublayers& parts, const Tensor& embedded) {
  const float epsilon = config.rms_norm_eps;
  Residual x(embedded);
  for_each_layer(self / "layers", std::ssize(config.windows), [&](const Scope& layer, int i) {
    x += parts.attention(layer, x.rms_norm(layer / "input_layernorm", epsilon), i);
    x += parts.feed_forward(layer, x.rms_norm(layer / "post_attention_layernorm", epsilon), i);
  });
  return x.rms_norm(self / "norm", epsilon);
}

}  // namespace

LlamaConfig::LlamaConfig(const Fields& config, const Defaults& defaults)
    : hidden_size(read_width(config, "hidden_size")),
      intermediate_size(read_width(config, "intermediate_size", defaults.intermediate_size)),
      num_attention_heads(read_heads(config, "num_attention_heads",
                                     config.has("head_dim") || defaults.head_dim ? 0 : hidden_size)),
      num_key_value_heads(read_heads(config, "num_key_value_heads", num_attention_heads,
                                     config.is_null("num_key_value_heads")
                                         ? num_attention_heads
                                         : defaults.num_key_value_heads.value_or(num_attention_heads))),
      head_dim(read_count(config, "head_dim", defaults.head_dim.value_or(hidden_size / num_attention_heads))),
      max_position_embeddings(
          read_length(config, "max_position_embeddings", defaults.max_position_embeddings)),
      rms_norm_eps(read_epsilon(config, "rms_norm_eps", defaults.rms_norm_eps)),
      attention_dropout(read_dropout(config, "attention_dropout", 0)),
      hidden_act(read_activation(config, "hidden_act", "silu")),
      tie_word_embeddings(config.flag("tie_word_embeddings", false)),
      pad_token_id(config.integer("pad_token_id", -1, 1 << 24, -1)),
      rotary(Rotary::read(config, head_dim, max_position_embeddings, defaults.rope_theta)),
      windows(read_count(config, "num_hidden_layers")) {}

LanguageModel llama_model(const LlamaConfig& config, Sublayers own) {
  if (!own.attention) {
    own.attention = [config](const Scope& layer, const Tensor& x, int i) {
      return llama_attention(layer / "self_attn", config, x, config.windows[i]);
    };
  }
  if (!own.feed_forward) {
    own.feed_forward = [config](const Scope& layer, const Tensor& x, int) {
      return gated_mlp(layer / "mlp", x, config.intermediate_size, config.hidden_act,
                       {.bias = config.mlp_bias});
    };
  }
  return {.embedding = "model.embed_tokens",
          .width = config.hidden_size,
          .max_positions = config.max_position_embeddings,
          .tied = config.tie_word_embeddings,
          .padding_token = config.pad_token_id,
          .trunk = [config, own](const Scope& root, const Tensor& x) {
            return decoder(root / "model", config, own, x);
          }};
}

LanguageModel read_llama(const Fields& config) {
  LlamaConfig llama(config, {});
  llama.qkv_bias = llama.o_bias = config.flag("attention_bias", false);
  llama.mlp_bias = config.flag("mlp_bias", false);
  return llama_model(llama);
}

}  // namespace hone
