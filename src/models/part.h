// A network that is not a language model: a recommender, or one of those that make up a diffusion model.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "nn/scope.h"

namespace hone {

struct Part {
  std::string folder;  // of the pipeline: "unet"

  // Runs it on the least input, which declares its weights.
  std::function<void(const Scope& root)> trace;

  Quantization quantization;        // that its files have
  std::vector<std::string> unused;  // how the names start of tensors that its files may also hold

  // Pieces of its parameters' names, each with what some files have in its place.
  std::vector<std::pair<std::string, std::string>> other_spellings;
};

}  // namespace hone
