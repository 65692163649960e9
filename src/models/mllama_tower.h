// The vision tower of Llama 3.2 Vision, and what the language model shares with it.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "base/fields.h"
#include "models/vision.h"

namespace hone {

struct TowerConfig {
  explicit TowerConfig(const Fields& config);

  Vision vision;
  int64_t hidden_size;
  int64_t intermediate_size;
  int attention_heads;
  int num_hidden_layers;
  int num_global_layers;
  float norm_eps;
  ActivationKind hidden_act;
  std::vector<int64_t> intermediate_layers_indices;
  int64_t arrangements = 0;  // with the unused one of number 0
};

// The states of all the rows of the context's pictures.
Tensor vision_tower(const Scope& self, const TowerConfig& config);

// x * tanh(g), where g is the parameter of the scope's name.
Tensor gated(const Scope& gate, const Tensor& x);

// One field of a named input that is a list of notes, as a column of indices.
template <typename Note>
Tensor noted(const Scope& self, const char* input, int64_t rows, size_t offset) {
  return self.context()
      .graph.state(input, DType::i32, rows, sizeof(Note) / sizeof(int))
      .col_range(static_cast<int64_t>(offset / sizeof(int)), 1);
}

// While it lasts, the context's rows are patches and not tokens, which LoRA's dropout must know.
class AmongPatches {
 public:
  AmongPatches(const Scope& self, const Vision& vision);
  AmongPatches(const AmongPatches&) = delete;
  AmongPatches& operator=(const AmongPatches&) = delete;
  ~AmongPatches() { context_.places = of_tokens_; }

 private:
  Context& context_;
  Tensor of_tokens_;
};

}  // namespace hone
