#include "nn/scope.h"

#include <fmt/core.h>

namespace hone {

Scope Scope::operator/(std::string_view child) const {
  Scope scope(*context_);
  scope.name_ = name_.empty() ? std::string(child) : fmt::format("{}.{}", name_, child);
  return scope;
}

Tensor Scope::declare(Weight weight) const {
  const Tensor tensor = context_->graph.state(weight.name(), context_->dtype, weight.rows, weight.cols);
  context_->graph.buffers[tensor.buffer].packed_parts = weight.packed_parts(context_->dtype);
  context_->graph.buffers[tensor.buffer].is_kept_in_fp8 = weight.is_kept_in_fp8;
  if (context_->declared_names.insert(weight.name()).second)
    context_->declared.weights.push_back(std::move(weight));
  return tensor;
}

Tensor Scope::vector(int64_t size, float initial_value) const {
  const std::optional<Lora>& lora = context_->lora;
  return declare({.parameters = {{name_, {size}, {Init::Kind::constant, initial_value}}},
                  .rows = 1,
                  .cols = size,
                  .is_adapter = lora && lora->saves(name_.substr(0, name_.rfind('.')))});
}

Tensor Scope::constant(int64_t rows, int64_t cols, std::function<std::vector<float>()> compute) const {
  if (context_->declared_names.insert(name_).second)
    context_->declared.constants.push_back({name_, std::move(compute)});
  return context_->graph.state(name_, DType::f32, rows, cols);
}

}  // namespace hone
