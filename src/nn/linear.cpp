#include "nn/linear.h"

#include <cmath>

#include "base/error.h"
#include "nn/layers.h"

namespace hone {
namespace {

// A layer, and its columns of the joined result.
struct Module {
  Scope scope;
  int64_t first;
  int64_t width;
};

// The modules' matrices, one below the other; `rows` says how high each is.
template <typename Rows>
Weight stack(std::span<const Module> modules, std::string_view name, Rows rows, int64_t cols, Init init) {
  Weight weight{.cols = cols};
  for (const Module& module : modules) {
    weight.parameters.push_back({(module.scope / name).name(), {rows(module), cols}, init, weight.size()});
    weight.rows += rows(module);
  }
  return weight;
}

Tensor base_bias(const Scope& self, std::span<const Module> modules) {
  Weight bias{.rows = 1, .cols = modules.back().first + modules.back().width};
  for (const Module& module : modules) {
    bias.parameters.push_back({(module.scope / "bias").name(), {module.width}, {}, module.first});
  }
  return self.declare(std::move(bias));
}

// As in transformers, a transposed layer is turned round before it is quantized.
Matmul base_layer(const Scope& self, std::span<const Module> modules, const Tensor& x, LinearForm form) {
  const Context& context = self.context();
  const Init init{Init::Kind::normal, context.init_deviation * form.init_gain};
  Weight weight = stack(modules, "weight", std::mem_fn(&Module::width), x.cols, init);
  for (size_t i = 0; i < modules.size(); ++i)
    weight.parameters[i].packing = context.quantization.packing_of(modules[i].scope.name());
  expect(!form.transposed || modules.size() == 1, "a transposed layer to stand alone");
  const bool stays_transposed = form.transposed && weight.parameters[0].packing == Packing::none;
  if (stays_transposed)
    weight = stack(modules, "weight", [&](const Module&) { return x.cols; }, modules[0].width, init);
  weight.parameters[0].is_conv1d = form.transposed;
  weight.is_kept_in_fp8 = context.in_fp8 && !context.trains_base && !context.quantization;
  return {.b = self.declare(std::move(weight)),
          .bias = form.bias ? base_bias(self, modules) : Tensor{},
          .form = {.transpose_b = !stays_transposed, .in_fp8 = context.in_fp8}};
}

Tensor adapter(const Scope& self, Weight weight) {
  weight.is_adapter = true;
  weight.is_base = false;
  return self.declare(std::move(weight));
}

// For each module, x A'. As in PEFT, A starts uniform within 1 / sqrt(inputs), and each module drops its own
// inputs.
std::vector<Tensor> project_down(const Scope& self, std::span<const Module> modules, const Tensor& x) {
  if (modules.empty()) return {};
  const Lora& lora = *self.context().lora;
  const Init init{Init::Kind::uniform, 1 / std::sqrt(static_cast<float>(x.cols))};
  const Tensor a =
      adapter(self, stack(modules, "lora_A.weight", [&](const Module&) { return lora.rank; }, x.cols, init));
  const Tensor joined = drops(self, lora.dropout) ? Tensor{} : matmul(x, a, {.transpose_b = true});
  std::vector<Tensor> lows;
  for (const Module& module : modules) {
    const int64_t first = std::ssize(lows) * lora.rank;
    lows.push_back(joined ? joined.col_range(first, lora.rank)
                          : matmul(dropout(module.scope / "lora_dropout", x, lora.dropout),
                                   a.row_range(first, lora.rank), {.transpose_b = true}));
  }
  return lows;
}

// B starts at zero.
void project_up(const Module& module, const Tensor& low, const Tensor& y) {
  const Lora& lora = *module.scope.context().lora;
  const Tensor b =
      adapter(module.scope, stack({&module, 1}, "lora_B.weight", std::mem_fn(&Module::width), lora.rank, {}));
  matmul_into(y.col_range(module.first, module.width), low, b,
              {.transpose_b = true, .scale = lora.scale(), .accumulate = true});
}

}  // namespace

Tensor joined_linears(const Scope& self, const Tensor& x, std::span<const Projection> projections,
                      LinearForm form) {
  Context& context = self.context();
  std::vector<Module> modules;
  std::vector<Module> adapted;
  int64_t first = 0;
  for (const auto& [name, width] : projections) {
    const Module& module = modules.emplace_back(Module{self / name, first, width});
    context.declared.linear_modules.push_back(module.scope.name());
    if (context.lora && context.lora->adapts(module.scope.name())) adapted.push_back(module);
    first += width;
  }
  // In this order each update comes right after the product that it adds to, both ways, and can join it.
  const Matmul base = base_layer(self, modules, x, form);
  const std::vector<Tensor> lows = project_down(self, adapted, x);
  const Tensor y = matmul(x, base.b, base.form, base.bias);
  for (size_t i = 0; i < adapted.size(); ++i) project_up(adapted[i], lows[i], y);
  return y;
}

}  // namespace hone
