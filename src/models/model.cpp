#include "models/model.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/words.h"
#include "models/families.h"
#include "nn/rotary.h"

namespace hone {
namespace {

struct Family {
  const char* model_type;
  const char* architecture;
  LanguageModel (*read)(const Fields&);
  bool sees = false;  // it reads the whole config, and not only the language model's part
};

constexpr std::array families{
    Family{"deepseek_v2", "DeepseekV2ForCausalLM", read_deepseek_v2},
    Family{"gpt2", "GPT2LMHeadModel", read_gpt2},
    Family{"gpt_neo", "GPTNeoForCausalLM", read_gpt_neo},
    Family{"gpt_oss", "GptOssForCausalLM", read_gpt_oss},
    Family{"llama", "LlamaForCausalLM", read_llama},
    Family{"llama4", "Llama4ForCausalLM", read_llama4},
    Family{"llama4_text", "Llama4ForCausalLM", read_llama4},
    Family{"mistral", "MistralForCausalLM", read_mistral},
    Family{"mixtral", "MixtralForCausalLM", read_mixtral},
    Family{"mllama", "MllamaForConditionalGeneration", read_mllama, true},
    Family{"mpt", "MptForCausalLM", read_mpt},
    Family{"qwen2", "Qwen2ForCausalLM", read_qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", read_qwen3},
    Family{"qwen3_moe", "Qwen3MoeForCausalLM", read_qwen3_moe},
};

const Family& family_of(const Fields& config) {
  if (config.has("_class_name")) config.reject("_class_name", "this takes a language model");
  std::vector<std::string> known;
  for (const Family& family : families) {
    if (config.text("model_type") == known.emplace_back(family.model_type)) return family;
  }
  config.reject("model_type", "hone knows only " + list_of(known));
}

// A model that also sees keeps the fields of its language model apart.
Fields text_part_of(const Fields& config) {
  return config.text("model_type") == "llama4" || family_of(config).sees ? config.object("text_config")
                                                                         : config;
}

// Those of a quantized checkpoint are spelt as its tensors are.
void rename_skipped_modules(LanguageModel& model) {
  for (std::string& module : model.quantization.skipped) {
    for (const auto& [here, in_files] : model.starts_in_files) {
      if (!in_files.empty() && module.starts_with(in_files)) module.replace(0, in_files.size(), here);
    }
  }
}

Json with_type(Json config, DType type) {
  config["dtype"] = config["torch_dtype"] = name_of(type);
  spell_rotary_for_all_versions(config);
  return config;
}

}  // namespace

Tensor LanguageModel::hidden_states(const Scope& root, const Tensor& tokens, const Tensor& taught) const {
  root.context().init_deviation = init_deviation;
  return trunk(root, embed(root / embedding, vocabulary + extra_embeddings, width, tokens, taught));
}

bool LanguageModel::is_of_another_part(std::string_view tensor) const {
  return std::ranges::any_of(other_parts,
                             [&](const std::string& start) { return tensor.starts_with(start); });
}

std::string LanguageModel::name_in_files(const std::string& parameter) const {
  for (const auto& [here, in_files] : starts_in_files) {
    if (parameter.starts_with(here)) return in_files + parameter.substr(here.size());
  }
  return parameter;
}

// As in PEFT, training either of a tied pair whole unties them, and a low-rank update goes to one of them
// alone.
Head LanguageModel::head(const Scope& root, const Tensor& hidden) const {
  const std::optional<Lora>& lora = root.context().lora;
  const bool is_shared = tied && !(lora && (lora->saves(embedding) || lora->saves(head_module)));
  return {root / head_module, table(root / (is_shared ? embedding : head_module), vocabulary, width),
          vocabulary, hidden};
}

LanguageModel read_model(const Fields& config) {
  const Family& family = family_of(config);
  const Fields text = text_part_of(config);
  if (!text.flag("is_causal", true)) text.reject("is_causal", "only causal models are implemented");
  LanguageModel model = family.read(family.sees ? config : text);
  model.architecture = family.architecture;
  model.vocabulary = text.integer("vocab_size", 2, 1 << 24);
  model.init_deviation = static_cast<float>(text.number("initializer_range", 0, 100, 0.02));
  if (!model.has_mxfp4) model.quantization = Quantization::read(config);
  rename_skipped_modules(model);
  return model;
}

Json config_to_save(const Fields& config, DType type) {
  const Family& family = family_of(config);
  Json saved = family.sees ? config.json() : text_part_of(config).json();
  if (saved != config.json()) saved["model_type"] = config.text("model_type") + "_text";
  saved.erase("quantization_config");
  saved.erase("auto_map");  // it names Python files that no result has
  saved["architectures"] = Json::array({family.architecture});
  if (family.sees) {
    for (const char* part : {"text_config", "vision_config"}) saved[part] = with_type(saved[part], type);
  }
  return with_type(std::move(saved), type);
}

}  // namespace hone
