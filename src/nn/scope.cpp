#include "nn/scope.h"

#include <fmt/core.h>

namespace hone {

Scope Scope::operator/(std::string_view name) const { return child(name, name); }

Scope Scope::child(std::string_view name, std::string_view in_files) const {
  const std::string_view dot = name_.empty() ? "" : ".";
  Scope scope(*context_);
  scope.name_ = fmt::format("{}{}{}", name_, dot, name);
  scope.name_in_files_ = fmt::format("{}{}{}", name_in_files_, dot, in_files);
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

Tensor Scope::declare_adapter(Weight weight) const {
  weight.is_adapter = true;
  weight.is_base = false;
  return declare(std::move(weight));
}

Tensor Scope::constant(int64_t rows, int64_t cols, std::function<std::vector<float>()> compute) const {
  if (context_->declared_names.insert(name_).second)
    context_->declared.constants.push_back({name_, std::move(compute)});
  return context_->graph.state(name_, DType::f32, rows, cols);
}

}  // namespace hone
