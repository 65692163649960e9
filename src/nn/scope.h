// A model is a function of scopes and tensors. A scope is a place in its tree of modules, with the name that
// transformers gives it: `self / "mlp"` is a step down.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "graph/graph.h"
#include "nn/balance.h"
#include "nn/lora.h"
#include "nn/quantization.h"
#include "nn/weight.h"

namespace hone {

// All that layers need to know and models do not, while one graph is built.
struct Context {
  Graph& graph;
  DType dtype;
  std::optional<Lora> lora;
  Quantization quantization;
  bool in_fp8 = false;       // the products of linear layers
  bool trains_base = false;  // and not only adapters
  float init_deviation = 0.02F;
  int64_t most_layers = INT64_MAX;  // a few are enough to estimate a plan

  Tensor places;               // of the batch's tokens
  int64_t longest = 0;         // no row is longer
  Tensor dropout_key;          // in training; without it nothing is dropped
  Tensor cache_slots;          // in decoding: where in the KV cache each token goes
  std::optional<Tally> tally;  // in training a model with experts
  int64_t pictures = 0;        // in the batch, for a model that sees
  int64_t most_pictures = 0;   // in a row

  Declarations declared;
  std::set<std::string> declared_names;
};

class Scope {
 public:
  explicit Scope(Context& context) : context_(&context) {}

  Scope operator/(std::string_view name) const;
  Scope operator/(int64_t index) const { return *this / std::to_string(index); }

  // A step down to a module that the model's files call something else.
  [[nodiscard]] Scope child(std::string_view name, std::string_view in_files) const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& name_in_files() const { return name_in_files_; }
  [[nodiscard]] Context& context() const { return *context_; }

  // Declares the weight, unless it is tied to one already declared, and returns its tensor.
  [[nodiscard]] Tensor declare(Weight weight) const;

  // The parameter that has this scope's name.
  [[nodiscard]] Tensor vector(int64_t size, float initial_value) const;

  // A factor of LoRA's.
  [[nodiscard]] Tensor declare_adapter(Weight weight) const;

  [[nodiscard]] Tensor constant(int64_t rows, int64_t cols,
                                std::function<std::vector<float>()> compute) const;

 private:
  Context* context_;
  std::string name_;
  std::string name_in_files_;
};

}  // namespace hone
