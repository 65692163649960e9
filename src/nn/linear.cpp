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
    const Scope leaf = module.scope / name;
    weight.parameters.push_back(
        {name == "weight" ? leaf.name_in_files() : leaf.name(), {rows(module), cols}, init, weight.size()});
    weight.rows += rows(module);
  }
  return weight;
}

Tensor base_bias(const Scope& self, std::span<const Module> modules) {
  Weight bias{.rows = 1, .cols = modules.back().first + modules.back().width};
  for (const Module& module : modules) {
    bias.parameters.push_back({(module.scope / "bias").name_in_files(), {module.width}, {}, module.first});
  }
  return self.declare(std::move(bias));
}

// As in transformers, a transposed layer is turned round before it is quantized.
Matmul base_layer(const Scope& self, std::span<const Module> modules, const Tensor& x, LinearForm form) {
  const Context& context = self.context();
  const Init init = form.init.value_or(Init{Init::Kind::normal, context.init_deviation * form.init_gain});
  Weight weight = stack(modules, "weight", std::mem_fn(&Module::width), x.cols, init);
  for (size_t i = 0; i < modules.size() && !form.is_precise; ++i)
    weight.parameters[i].packing = context.quantization.packing_of(modules[i].scope.name());
  expect(!form.transposed || modules.size() == 1, "a transposed layer to stand alone");
  const bool stays_transposed = form.transposed && weight.parameters[0].packing == Packing::none;
  if (stays_transposed)
    weight = stack(modules, "weight", [&](const Module&) { return x.cols; }, modules[0].width, init);
  weight.parameters[0].is_conv1d = form.transposed;
  const bool in_fp8 = context.in_fp8 && !form.is_precise;
  weight.is_kept_in_fp8 = in_fp8 && !context.trains_base && !context.quantization;
  return {.b = self.declare(std::move(weight)),
          .bias = form.bias ? base_bias(self, modules) : Tensor{},
          .form = {.transpose_b = !stays_transposed, .in_fp8 = in_fp8}};
}

// For each module, x A'. As in PEFT, A starts uniform within 1 / sqrt(inputs), and each module drops its own
// inputs.
std::vector<Tensor> project_down(const Scope& self, std::span<const Module> modules, const Tensor& x) {
  if (modules.empty()) return {};
  const Lora& lora = *self.context().lora;
  const Init init{Init::Kind::uniform, 1 / std::sqrt(static_cast<float>(x.cols))};
  const auto rank_of = [&](const Module& module) { return lora.rank_of(module.scope.name()); };
  const Tensor a = self.declare_adapter(stack(modules, "lora_A.weight", rank_of, x.cols, init));
  const Tensor joined = drops(self, lora.dropout) ? Tensor{} : matmul(x, a, {.transpose_b = true});
  std::vector<Tensor> lows;
  int64_t first = 0;
  for (const Module& module : modules) {
    const int64_t rank = rank_of(module);
    lows.push_back(joined ? joined.col_range(first, rank)
                          : matmul(dropout(module.scope / "lora_dropout", x, lora.dropout),
                                   a.row_range(first, rank), {.transpose_b = true}));
    first += rank;
  }
  return lows;
}

// Adds low B' to y, whose columns past the module's own are padding. B starts at zero.
void project_up(const Module& module, const Tensor& low, const Tensor& y) {
  const float scale = module.scope.context().lora->scale_of(module.scope.name());
  Weight b = stack({&module, 1}, "lora_B.weight", std::mem_fn(&Module::width), low.cols, {});
  b.rows = y.cols;
  matmul_into(y, low, module.scope.declare_adapter(std::move(b)),
              {.transpose_b = true, .scale = scale, .accumulate = true});
}

bool adapts_table(const Scope& self) {
  return self.context().lora && self.context().lora->adapts_table(self.name());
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
  const Tensor y = context.graph.temporary(form.is_precise ? DType::f32 : x.dtype, x.rows, first);
  matmul_into(y, x, base.b, base.form, base.bias);
  for (size_t i = 0; i < adapted.size(); ++i)
    project_up(adapted[i], lows[i], y.col_range(adapted[i].first, adapted[i].width));
  return y;
}

Tensor gated_mlp(const Scope& self, const Tensor& x, int64_t width, ActivationKind kind, LinearForm form) {
  const auto [gate, up] = linears(self, x, {{"gate_proj", width}, {"up_proj", width}}, form);
  return linear(self, activate(kind, gate, up), {"down_proj", x.cols}, form);
}

// As in PEFT, A has a column for each entry and starts at zero, B starts normal, and nothing is dropped.
Tensor embed(const Scope& self, int64_t entries, int64_t width, const Tensor& index, const Tensor& taught) {
  const Tensor rows = gather(table(self, entries, width), index, false, taught);
  if (!adapts_table(self)) return rows;
  const Lora& lora = *self.context().lora;
  const int64_t rank = lora.rank_of(self.name());
  const auto factor = [&](std::string_view name, int64_t height, int64_t cols, Init init) {
    return self.declare_adapter({{{(self / name).name(), {height, cols}, init}}, height, cols});
  };
  const Tensor a = factor("lora_embedding_A", rank, entries, {});
  const Tensor b = factor("lora_embedding_B", width, rank, {Init::Kind::normal, 1});
  const Tensor low = gather(matmul(a, identity(self, rank), {.transpose_a = true}), index, false, taught);
  return add(rows, matmul(low, b, {.transpose_b = true, .scale = lora.scale_of(self.name())}));
}

// x A' is taken for all the tokens here, since dropout goes by their places.
Head::Head(const Scope& self, const Tensor& table, int64_t entries, const Tensor& x)
    : self_(self), table_(table), entries_(entries), x_(x) {
  const Module module{self, 0, entries};
  if (adapts_table(self)) low_ = project_down(self, {&module, 1}, x).front();
}

void Head::project(const Tensor& logits, const Tensor& rows) const {
  matmul_into(logits, gather(x_, rows, true), table_, {.transpose_b = true});
  if (low_) project_up({self_, 0, entries_}, gather(low_, rows, true), logits);
}

}  // namespace hone
