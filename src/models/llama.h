// Llama's decoder, with the switches that other families add to it.
#pragma once

#include <optional>
#include <vector>

#include "models/model.h"
#include "nn/rotary.h"

namespace hone {

struct LlamaConfig {
  struct Defaults {
    std::optional<int64_t> num_key_value_heads;
    std::optional<int64_t> head_dim;
    int64_t max_position_embeddings = 2048;
    double rms_norm_eps = 1e-6;
    double rope_theta = 10000;
    std::optional<int64_t> intermediate_size;
  };

  // Reads the fields that all the families have.
  LlamaConfig(const Fields& config, const Defaults& defaults);

  int64_t hidden_size;
  int64_t intermediate_size;
  int num_attention_heads;
  int num_key_value_heads;
  int64_t head_dim;
  int max_position_embeddings;
  float rms_norm_eps;
  float attention_dropout;
  ActivationKind hidden_act;
  bool tie_word_embeddings;
  int64_t pad_token_id;
  Rotary rotary;

  std::vector<int> windows;  // one for each layer; 0 sees everything
  bool qkv_bias = false;
  bool o_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  bool sinks = false;
};

// What a family has in place of Llama's, if anything. Each gets a layer's scope, its normed input and its
// index.
struct Sublayers {
  std::function<Tensor(const Scope&, const Tensor&, int)> attention, feed_forward;
};

Tensor llama_attention(const Scope& self, const LlamaConfig& config, const Tensor& x, int window = 0);

LanguageModel llama_model(const LlamaConfig& config, Sublayers own = {});

// Qwen 2 and 3 choose their windowed layers alike.
std::vector<int> read_qwen_windows(const Fields& config);

}  // namespace hone
