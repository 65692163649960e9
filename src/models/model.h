// A language model, as far as its config.json goes: shapes, and a function that builds its graph.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fields.h"
#include "models/vision.h"
#include "nn/layers.h"
#include "nn/linear.h"

namespace hone {

constexpr const char* head_module = "lm_head";

struct LanguageModel {
  std::string architecture;  // its class in transformers
  std::string embedding;     // the module of its token embedding
  int64_t vocabulary = 0;
  int64_t extra_embeddings = 0;  // for tokens that are read and never predicted
  int64_t width = 0;
  int64_t max_positions = 0;
  bool learned_positions = false;  // then max_positions is a hard limit
  bool tied = false;               // the head is the embedding
  bool transposed = false;         // linear layers are stored [in, out]
  int64_t padding_token = -1;      // as with PyTorch's padding_idx, its embedding learns nothing as an input
  float init_deviation = 0;
  Quantization quantization;  // that its files have
  bool has_mxfp4 = false;     // its experts are so in its files, which `quantization` says nothing of
  ExpertCensus experts;

  // Where the files are of a larger model: how its names start there, and how those of the other parts do.
  std::string prefix_in_files;
  std::vector<std::string> other_parts;

  // How names start here, and how they do in files. The first that fits counts.
  std::vector<std::pair<std::string, std::string>> starts_in_files;

  std::optional<Vision> vision;

  // From embedded tokens to the states that the head reads.
  std::function<Tensor(const Scope& root, const Tensor& embedded)> trunk;

  // `taught` is `tokens` with -1 for the padding token, or absent.
  [[nodiscard]] Tensor hidden_states(const Scope& root, const Tensor& tokens,
                                     const Tensor& taught = {}) const;

  [[nodiscard]] bool is_of_another_part(std::string_view tensor) const;
  [[nodiscard]] std::string name_in_files(const std::string& parameter) const;

  [[nodiscard]] Head head(const Scope& root, const Tensor& hidden) const;
};

// Throws InputError for a config that is broken, or that asks for arithmetic that is not implemented.
LanguageModel read_model(const Fields& config);

// The config for a copy of the model in `type`, with nothing quantized and no other parts.
Json config_to_save(const Fields& config, DType type);

}  // namespace hone
