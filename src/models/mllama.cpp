// Llama 3.2 Vision: Llama's decoder, with more layers between its own that attend to a vision tower's output.
// Scopes have the names that transformers 5 gives its modules, which PEFT uses. Files keep those of
// version 4.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/place.h"
#include "models/families.h"
#include "models/llama.h"
#include "models/mllama_tower.h"

namespace hone {
namespace {

constexpr int64_t extra_embeddings = 8;

struct MllamaConfig {
  explicit MllamaConfig(const Fields& config)
      : text(config.object("text_config"), {.num_key_value_heads = 8,
                                            .max_position_embeddings = 131072,
                                            .rms_norm_eps = 1e-5,
                                            .rope_theta = 500000,
                                            .intermediate_size = 14336}),
        tower(config.object("vision_config")),
        sees(text.windows.size()) {}

  LlamaConfig text;
  TowerConfig tower;
  std::vector<bool> sees;  // for each layer
};

struct Keys {
  Tensor k, v;
};

Tensor projected_patches(const Scope& model, const MllamaConfig& config) {
  const AmongPatches rows(model, config.tower.vision);
  return linear(model, vision_tower(model / "vision_model", config.tower),
                {"multi_modal_projector", config.text.hidden_size}, {.bias = true});
}

// A token before its row's first picture sees all the row's tiles, even the empty ones, and a later one only
// some. Spans that nest would make a bound fall, so the keys are there twice, once for each kind.
Keys room_for_keys(const Scope& self, const MllamaConfig& config, bool is_cached) {
  const Context& context = self.context();
  const int64_t rows = 2 * context.pictures * config.tower.vision.picture_keys();
  const int64_t cols = config.text.num_key_value_heads * config.text.head_dim;
  const auto room = [&](std::string_view name) {
    return is_cached ? context.graph.state((self / name).name(), context.dtype, rows, cols)
                     : context.graph.temporary(context.dtype, rows, cols);
  };
  return {room("key_cache"), room("value_cache")};
}

void write_keys(const Scope& self, const MllamaConfig& config, const Tensor& patches, const Keys& keys) {
  const AmongPatches rows(self, config.tower.vision);
  const auto [k, v] = linears(self, patches, {{"k_proj", keys.k.cols}, {"v_proj", keys.v.cols}});
  const Tensor normed = head_norm(self / "k_norm", k, config.text.head_dim, config.text.rms_norm_eps);
  for (const size_t copy : {offsetof(PatchNote, whole_key), offsetof(PatchNote, seen_key)}) {
    const Tensor index = noted<PatchNote>(self, Vision::patch_notes, patches.rows, copy);
    scatter(keys.k, index, normed, Scatter::Mode::assign);
    scatter(keys.v, index, v, Scatter::Mode::assign);
  }
}

// Without `patches`, the keys are in the cache.
Tensor cross_attention(const Scope& self, const MllamaConfig& config, const Tensor& x,
                       const Tensor& patches) {
  const Context& context = self.context();
  const LlamaConfig& text = config.text;
  const Keys keys = room_for_keys(self, config, !patches);
  if (patches) write_keys(self, config, patches, keys);
  const Tensor q =
      head_norm(self / "q_norm", linear(self, x, {"q_proj", x.cols}), text.head_dim, text.rms_norm_eps);
  const auto in_a_row = static_cast<int>(std::min(context.pictures, context.most_pictures));
  const Tensor mixed =
      attend(q, keys.k, keys.v, context.graph.state(Vision::token_places, DType::i32, x.rows, place_width),
             {.heads = text.num_attention_heads,
              .kv_heads = text.num_key_value_heads,
              .scale = 1 / std::sqrt(static_cast<float>(text.head_dim)),
              .causal = false,
              .longest = std::max(in_a_row, 1) * config.tower.vision.picture_keys()});
  return linear(self, mixed, {"o_proj", x.cols});
}

// A row with no picture passes through unchanged, as it would by itself.
void see(const Scope& layer, const MllamaConfig& config, Residual& x, const Tensor& patches) {
  const LlamaConfig& text = config.text;
  const auto add_branch = [&](std::string_view gate, size_t whose, const Tensor& branch) {
    const Tensor index = noted<TokenNote>(layer, Vision::token_notes, branch.rows, whose);
    x += gated(layer / gate, gather(branch, index, true));
  };
  add_branch("cross_attn_attn_gate", offsetof(TokenNote, in_row_with_pictures),
             cross_attention(layer / "cross_attn", config,
                             x.rms_norm(layer / "input_layernorm", text.rms_norm_eps), patches));
  add_branch("cross_attn_mlp_gate", offsetof(TokenNote, after_picture),
             gated_mlp(layer / "mlp", x.rms_norm(layer / "post_attention_layernorm", text.rms_norm_eps),
                       text.intermediate_size, text.hidden_act));
}

Tensor decoder(const Scope& model, const MllamaConfig& config, const Tensor& embedded) {
  const Context& context = model.context();
  const LlamaConfig& text = config.text;
  const Tensor patches =
      context.pictures > 0 && !context.cache_slots ? projected_patches(model, config) : Tensor{};
  const Scope self = model / "language_model";
  Residual x(embedded);
  for_each_layer(self / "layers", std::ssize(config.sees), [&](const Scope& layer, int i) {
    if (!config.sees[i]) {
      x += llama_attention(layer / "self_attn", text,
                           x.rms_norm(layer / "input_layernorm", text.rms_norm_eps));
      x += gated_mlp(layer / "mlp", x.rms_norm(layer / "post_attention_layernorm", text.rms_norm_eps),
                     text.intermediate_size, text.hidden_act);
    } else if (context.pictures > 0) {
      see(layer, config, x, patches);
    }
  });
  return x.rms_norm(self / "norm", text.rms_norm_eps);
}

void look(const Scope& model, const MllamaConfig& config) {
  const Tensor patches = projected_patches(model, config);
  for_each_layer(model / "language_model" / "layers", std::ssize(config.sees),
                 [&](const Scope& layer, int i) {
                   if (!config.sees[i]) return;
                   const Scope self = layer / "cross_attn";
                   write_keys(self, config, patches, room_for_keys(self, config, true));
                 });
}

// As in transformers, a layer that the model lacks is passed over.
void read_text_part(const Fields& text, MllamaConfig& config) {
  if (read_dropout(text, "dropout", 0) != 0) text.reject("dropout", "it is not implemented in this family");
  if (config.text.tie_word_embeddings)
    text.reject("tie_word_embeddings", "this family's embedding has more rows than its head");
  if (config.text.head_dim * config.text.num_attention_heads != config.text.hidden_size)
    text.reject("head_dim", "this family's heads must divide hidden_size among them");
  config.text.attention_dropout = 0;

  constexpr std::string_view key = "cross_attention_layers";
  const std::vector<int64_t> listed =
      text.has(key) ? text.integers(key) : std::vector<int64_t>{3, 8, 13, 18, 23, 28, 33, 38};
  for (size_t i = 0; i < config.sees.size(); ++i) config.sees[i] = std::ranges::count(listed, i) > 0;
  const auto seeing = std::ranges::count(config.sees, true);
  if (seeing == 0 || seeing == std::ssize(config.sees))
    text.reject(key, "it must name some of the layers, and not all");
}

}  // namespace

LanguageModel read_mllama(const Fields& fields) {
  const Fields text = fields.object("text_config");
  MllamaConfig config(fields);
  read_text_part(text, config);

  Vision vision = config.tower.vision;
  vision.tower = "model.vision_model";
  vision.first_layer = static_cast<int>(std::ranges::find(config.sees, true) - config.sees.begin());
  const int64_t entries = text.integer("vocab_size", 2, 1 << 24) + extra_embeddings;
  vision.image_token = static_cast<int>(fields.integer("image_token_index", 0, 1 << 25, 128256));
  if (vision.image_token >= entries)
    fields.reject("image_token_index", fmt::format("the embedding has only {} rows", entries));
  vision.look = [config](const Scope& root) { look(root / "model", config); };

  return {
      .embedding = "model.language_model.embed_tokens",
      .extra_embeddings = extra_embeddings,
      .width = config.text.hidden_size,
      .max_positions = config.text.max_position_embeddings,
      .padding_token = text.is_null("pad_token_id") ? -1 : text.integer("pad_token_id", -1, 1 << 24, 128004),
      .starts_in_files = {{"model.language_model.", "language_model.model."},
                          {"lm_head.", "language_model.lm_head."},
                          {"model.", ""}},
      .vision = std::move(vision),
      .trunk = [config](const Scope& root, const Tensor& x) { return decoder(root / "model", config, x); }};
}

}  // namespace hone
