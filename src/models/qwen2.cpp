// Qwen 2 and 2.5 are Llama with biases on q, k and v, which no field of the config mentions.
#include "models/families.h"
#include "models/llama.h"

namespace hone {

// Published configs give a `sliding_window`, but it is off unless `use_sliding_window` says otherwise.
std::vector<int> read_qwen_windows(const Fields& config) {
  const bool slides = config.flag("use_sliding_window", false) && !config.is_null("sliding_window");
  const int window = slides ? read_length(config, "sliding_window", 4096) : 0;
  std::vector<int> windows(read_count(config, "num_hidden_layers"));
  if (!config.has("layer_types")) {
    for (size_t i = config.integer("max_window_layers", 0, 1 << 20, 28); i < windows.size(); ++i)
      windows[i] = window;
    return windows;
  }
  const std::vector<bool> is_local = read_layer_types(config, windows.size(), "sliding_attention");
  for (size_t i = 0; i < windows.size(); ++i) {
    if (is_local[i] && !slides) config.reject("layer_types", "sliding_attention needs use_sliding_window");
    windows[i] = is_local[i] ? window : 0;
  }
  return windows;
}

LanguageModel read_qwen2(const Fields& config) {
  LlamaConfig qwen(config, {.num_key_value_heads = 32, .max_position_embeddings = 32768});
  qwen.qkv_bias = true;
  qwen.windows = read_qwen_windows(config);
  return llama_model(qwen);
}

}  // namespace hone
