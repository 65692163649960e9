// GPT-OSS: attention with sinks, a short window on every other layer, and experts with a clamped activation.
#include <nlohmann/json.hpp>

#include "base/mxfp4.h"
#include "models/families.h"
#include "models/llama.h"

namespace hone {
namespace {

Fields with_usual_yarn(const Fields& config) {
  if (config.has("rope_scaling") || config.has("rope_parameters")) return config;
  Json fields = config.json();
  fields["rope_scaling"] = {
      {"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {"original_max_position_embeddings", 4096}};
  return {std::move(fields), config.place()};
}

void read_alternating_windows(const Fields& config, std::vector<int>& windows) {
  const int window = read_length(config, "sliding_window", 128);
  for (size_t i = 0; i < windows.size(); i += 2) windows[i] = window;
  if (!config.has("layer_types")) return;
  const std::vector<bool> slides = read_layer_types(config, windows.size(), "sliding_attention");
  for (size_t i = 0; i < windows.size(); ++i) windows[i] = slides[i] ? window : 0;
}

bool read_mxfp4(const Fields& config, const LlamaConfig& oss) {
  constexpr std::string_view key = "quantization_config";
  if (!config.has(key) || config.object(key).text("quant_method", "") != "mxfp4") return false;
  if (oss.hidden_size % mxfp4::block != 0 || oss.intermediate_size % mxfp4::block != 0)
    config.reject(key, "MXFP4 needs widths that are multiples of 32");
  return true;
}

}  // namespace

LanguageModel read_gpt_oss(const Fields& config) {
  LlamaConfig oss(with_usual_yarn(config), {.num_key_value_heads = 8,
                                            .head_dim = 64,
                                            .max_position_embeddings = 131072,
                                            .rms_norm_eps = 1e-5,
                                            .rope_theta = 150000});
  oss.qkv_bias = oss.o_bias = config.flag("attention_bias", true);
  oss.sinks = true;
  read_alternating_windows(config, oss.windows);

  ExpertsForm experts = read_experts(config, "num_local_experts", 128, 4);
  check_alias(config, "num_experts", "num_local_experts", experts.count);
  experts.width = oss.intermediate_size;
  experts.limit = static_cast<float>(config.number("swiglu_limit", 1e-3, 1e9, 7));
  experts.route.scoring = Scoring::softmax_of_chosen;
  experts.bias = true;
  experts.router = "router";
  experts.files = read_mxfp4(config, oss) ? ExpertFiles::mxfp4 : ExpertFiles::interleaved;

  LanguageModel model =
      llama_model(oss, {.feed_forward = [experts](const Scope& layer, const Tensor& x, int) {
                    return mixture(layer / "mlp", x, experts);
                  }});
  model.has_mxfp4 = experts.files == ExpertFiles::mxfp4;
  model.experts = experts.census(oss.windows.size(), read_balance(config));
  return model;
}

}  // namespace hone
