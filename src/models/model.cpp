#include "models/model.h"

#include <array>

#include "base/words.h"
#include "models/families.h"

namespace hone {
namespace {

struct Family {
  const char* model_type;
  const char* architecture;
  LanguageModel (*read)(const Fields&);
};

constexpr std::array families{
    Family{"gpt2", "GPT2LMHeadModel", read_gpt2},    Family{"gpt_neo", "GPTNeoForCausalLM", read_gpt_neo},
    Family{"llama", "LlamaForCausalLM", read_llama}, Family{"mistral", "MistralForCausalLM", read_mistral},
    Family{"qwen2", "Qwen2ForCausalLM", read_qwen2}, Family{"qwen3", "Qwen3ForCausalLM", read_qwen3},
};

}  // namespace

Tensor LanguageModel::hidden_states(const Scope& root, const Tensor& tokens, const Tensor& taught) const {
  root.context().init_deviation = init_deviation;
  return trunk(root, embed(root / embedding, vocabulary, width, tokens, taught));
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
  const std::string type = config.text("model_type");
  std::vector<std::string> known;
  for (const Family& family : families) {
    known.emplace_back(family.model_type);
    if (type != family.model_type) continue;
    if (!config.flag("is_causal", true)) config.reject("is_causal", "only causal models are implemented");
    LanguageModel model = family.read(config);
    model.architecture = family.architecture;
    model.vocabulary = config.integer("vocab_size", 2, 1 << 24);
    model.init_deviation = static_cast<float>(config.number("initializer_range", 0, 100, 0.02));
    model.quantization = Quantization::read(config);
    return model;
  }
  config.reject("model_type", "hone knows only " + list_of(known));
}

}  // namespace hone
