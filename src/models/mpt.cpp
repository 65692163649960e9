// MPT. It has no biases and no positions: ALiBi lowers the scores of distant keys. Fields mean what they do
// in MosaicML's code, where transformers passes over some.
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "models/families.h"

namespace hone {
namespace {

Fields part_of(const Fields& config, std::string_view key) {
  return config.has(key) ? config.object(key) : Fields(Json::object(), config.place());
}

struct MptConfig {
  MptConfig(const Fields& config, const Fields& attention)
      : d_model(read_width(config, "d_model")),
        inner_width(std::llround(static_cast<double>(d_model) * config.number("expansion_ratio", 1, 64, 4))),
        n_heads(read_heads(config, "n_heads", d_model)),
        n_layers(read_count(config, "n_layers")),
        layer_norm_epsilon(read_epsilon(config, "layer_norm_epsilon", 1e-5)),
        emb_pdrop(read_dropout(config, "emb_pdrop", 0)),
        resid_pdrop(read_dropout(config, "resid_pdrop", 0)),
        attn_pdrop(read_dropout(attention, "attn_pdrop", 0)),
        clip_qkv(static_cast<float>(attention.number("clip_qkv", 0, 1e9, 0))),
        softmax_scale(static_cast<float>(
            attention.number("softmax_scale", 1e-9, 1e9, std::sqrt(n_heads / static_cast<double>(d_model))))),
        alibi_bias_max(attention.number("alibi_bias_max", 0, 100, 8)) {
    require_usual(attention, {{"attn_type", "multihead_attention"},
                              {"alibi", true},
                              {"rope", false},
                              {"prefix_lm", false},
                              {"qk_ln", false},
                              {"qk_gn", false},
                              {"sliding_window_size", -1},
                              {"attn_logit_softcapping", nullptr}});
    require_usual(config, {{"no_bias", true},
                           {"logit_scale", nullptr},
                           {"embedding_fraction", 1},
                           {"block_overrides", nullptr},
                           {"final_logit_softcapping", nullptr}});
    require_usual(part_of(config, "ffn_config"),
                  {{"ffn_type", "mptmlp"}, {"ffn_act_fn", nullptr}, {"ffn_hidden_size", inner_width}});
    if (!config.text("norm_type", "layernorm").ends_with("layernorm"))
      config.reject("norm_type", "only LayerNorm is implemented");
  }

  int64_t d_model, inner_width;
  int n_heads, n_layers;
  float layer_norm_epsilon, emb_pdrop, resid_pdrop, attn_pdrop, clip_qkv, softmax_scale;
  double alibi_bias_max;
};

// Where the heads are not a power of two, they take every other slope of the next power, and then the rest.
std::vector<float> alibi_slopes(int heads, double bias_max) {
  const auto all = static_cast<int>(std::bit_ceil(static_cast<unsigned>(heads)));
  std::vector<float> slopes(heads);
  for (int head = 0; head < heads; ++head) {
    const int step = all == heads ? head + 1 : head < all / 2 ? 2 * head + 2 : 2 * head - all + 1;
    slopes[head] = static_cast<float>(std::exp2(-bias_max * step / all));
  }
  return slopes;
}

Tensor alibi_attention(const Scope& self, const MptConfig& config, const Tensor& x) {
  const int64_t width = config.d_model;
  const int heads = config.n_heads;
  Tensor qkv = linear(self, x, {"Wqkv", 3 * width});
  if (config.clip_qkv > 0) qkv = clamp(qkv, config.clip_qkv);
  const Tensor slopes =
      (Scope(self.context()) / "alibi_slopes").constant(1, heads, [heads, most = config.alibi_bias_max] {
        return alibi_slopes(heads, most);
      });
  const Tensor mixed = self_attention(
      self, qkv.col_range(0, width), qkv.col_range(width, width), qkv.col_range(2 * width, width),
      {.heads = heads, .kv_heads = heads, .scale = config.softmax_scale, .dropout = config.attn_pdrop},
      {.slopes = slopes});
  return linear(self, mixed, {"out_proj", width});
}

Tensor ffn(const Scope& self, const MptConfig& config, const Tensor& x) {
  const Tensor inner = linear(self, x, {"up_proj", config.inner_width});
  return linear(self, activate(ActivationKind::gelu_erf, inner), {"down_proj", config.d_model});
}

Tensor decoder(const Scope& self, const MptConfig& config, const Tensor& embedded) {
  Residual x(dropout(self / "emb_drop", embedded, config.emb_pdrop));
  const auto normed = [&](const Scope& norm) { return x.layer_norm(norm, config.layer_norm_epsilon, false); };
  for_each_layer(self / "blocks", config.n_layers, [&](const Scope& block, int) {
    x += dropout(block / "resid_attn_dropout",
                 alibi_attention(block / "attn", config, normed(block / "norm_1")), config.resid_pdrop);
    x += dropout(block / "resid_ffn_dropout", ffn(block / "ffn", config, normed(block / "norm_2")),
                 config.resid_pdrop);
  });
  return normed(self / "norm_f");
}

}  // namespace

LanguageModel read_mpt(const Fields& config) {
  const MptConfig mpt(config, part_of(config, "attn_config"));
  check_alias(config, "hidden_size", "d_model", mpt.d_model);
  check_alias(config, "num_attention_heads", "n_heads", mpt.n_heads);
  check_alias(config, "num_hidden_layers", "n_layers", mpt.n_layers);
  return {
      .embedding = "transformer.wte",
      .width = mpt.d_model,
      .max_positions = read_length(config, "max_seq_len", 2048),
      .tied = config.flag("tie_word_embeddings", true),
      .trunk = [mpt](const Scope& root, const Tensor& x) { return decoder(root / "transformer", mpt, x); }};
}

}  // namespace hone
