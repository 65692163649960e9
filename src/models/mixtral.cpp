// Mixtral is Mistral with experts. Its files call them something else than transformers and PEFT do.
#include <algorithm>

#include "models/families.h"
#include "models/llama.h"

namespace hone {

LanguageModel read_mixtral(const Fields& config) {
  LlamaConfig mixtral(
      config,
      {.num_key_value_heads = 8, .max_position_embeddings = 131072, .rms_norm_eps = 1e-5, .rope_theta = 1e6});
  if (config.has("sliding_window"))
    std::ranges::fill(mixtral.windows, read_length(config, "sliding_window", 1));

  ExpertsForm experts = read_experts(config, "num_local_experts", 8, 2);
  check_alias(config, "num_experts", "num_local_experts", experts.count);
  experts.width = mixtral.intermediate_size;
  experts.activation = mixtral.hidden_act;
  experts.route.scoring = Scoring::softmax_of_chosen;
  experts.layers = {"w1", "w3", "w2"};

  LanguageModel model =
      llama_model(mixtral, {.feed_forward = [experts](const Scope& layer, const Tensor& x, int) {
                    return mixture(layer.child("mlp", "block_sparse_moe"), x, experts);
                  }});
  model.experts = experts.census(mixtral.windows.size(), read_balance(config));
  return model;
}

}  // namespace hone
