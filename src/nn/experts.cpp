#include "nn/experts.h"

#include <cmath>
#include <span>

#include "nn/layers.h"
#include "nn/linear.h"

namespace hone {
namespace {

constexpr std::string_view gate_up_stack = "gate_up_proj";
constexpr std::string_view down_stack = "down_proj";

bool is_adapted(const Scope& module) {
  return module.context().lora && module.context().lora->adapts(module.name());
}

// One of the two products of all experts.
class Stack {
 public:
  Stack(const Scope& experts, const ExpertsForm& form, std::string_view name, int64_t inputs, int64_t outputs)
      : experts_(experts),
        self_(experts / name),
        // PEFT wraps the experts once for each adapted stack, so the first lies inside the second.
        factors_(name == gate_up_stack && is_adapted(experts / down_stack) ? experts / "base_layer"
                                                                           : experts),
        form_(form),
        layers_(name == gate_up_stack ? std::span(form.layers).first(2) : std::span(form.layers).last(1)),
        inputs_(inputs),
        outputs_(outputs) {}

  [[nodiscard]] Tensor operator()(const Tensor& x, const Tensor& offsets) const {
    const bool are_layers = form_.files == ExpertFiles::layers;
    const Weight weight = are_layers ? joined_layers() : one_tensor();
    declare_target(weight.name());
    const bool has_rows_of_inputs = are_layers || weight.parameters.front().packing == Packing::mxfp4;
    const Tensor matrices = self_.declare(weight);
    const Tensor y =
        grouped_matmul(x, matrices, offsets, {has_rows_of_inputs}, form_.bias ? bias() : Tensor{});
    if (is_adapted(self_)) add_update(y, x, offsets);
    return y;
  }

 private:
  [[nodiscard]] Init init() const { return {Init::Kind::normal, self_.context().init_deviation}; }

  [[nodiscard]] Weight joined_layers() const {
    Weight weight{.cols = inputs_};
    const int64_t rows = outputs_ / std::ssize(layers_);
    for (int expert = 0; expert < form_.count; ++expert) {
      for (const std::string_view name : layers_) {
        const Scope layer = experts_ / expert / name;
        weight.parameters.push_back({(layer / "weight").name_in_files(),
                                     {rows, inputs_},
                                     init(),
                                     weight.size(),
                                     self_.context().quantization.packing_of(layer.name_in_files())});
        weight.rows += rows;
      }
    }
    return weight;
  }

  [[nodiscard]] Weight one_tensor() const {
    const Context& context = self_.context();
    Parameter all{self_.name_in_files(), {form_.count, inputs_, outputs_}, init()};
    all.is_conv1d = form_.files == ExpertFiles::mxfp4;
    all.packing = context.quantization.packing_of(all.name);
    if (all.is_conv1d && !context.trains_base) {
      all.packing = Packing::mxfp4;
      std::swap(all.shape[1], all.shape[2]);
    }
    return {{all}, form_.count * all.shape[1], all.shape[2]};
  }

  [[nodiscard]] Tensor bias() const {
    return self_.declare(
        {{{self_.name_in_files() + "_bias", {form_.count, outputs_}}}, form_.count, outputs_});
  }

  void declare_target(const std::string& weight) const {
    Declarations& declared = self_.context().declared;
    declared.linear_modules.push_back(self_.name());
    declared.bare_weights.push_back({.module = self_.name(),
                                     .parameter = self_.name(),
                                     .aliases = {layers_.begin(), layers_.end()},
                                     .is_linear = form_.files == ExpertFiles::layers,
                                     .weight = weight,
                                     .factors = factors_.name(),
                                     .experts = form_.count,
                                     .is_turned = form_.files >= ExpertFiles::interleaved});
  }

  // The factors are as PEFT has them. An expert has rows of A that follow each other, but every count-th
  // column of B, which a transposition makes a stack of. With `halves`, it is A that spans the outputs.
  void add_update(const Tensor& y, const Tensor& x, const Tensor& offsets) const {
    const Lora& lora = *self_.context().lora;
    const int64_t rank = lora.rank_of(self_.name());
    const int64_t all_ranks = form_.count * rank;
    const bool is_usual = form_.files != ExpertFiles::halves;
    const auto [a_side, b_side] = is_usual ? std::pair(inputs_, outputs_) : std::pair(outputs_, inputs_);
    const Init uniform{Init::Kind::uniform, 1 / std::sqrt(static_cast<float>(a_side))};
    const Tensor a = self_.declare_adapter(
        {{{(factors_ / "lora_A.weight").name(), {all_ranks, a_side}, uniform}}, all_ranks, a_side});
    const Tensor mingled = self_.declare_adapter(
        {{{(factors_ / "lora_B.weight").name(), {b_side, all_ranks}}}, b_side * rank, form_.count});
    const Tensor b = matmul(identity(self_, form_.count), mingled, {.transpose_b = true});
    const Tensor low = grouped_matmul(x, is_usual ? a : b, offsets, {is_usual});
    grouped_matmul_into(y, low, is_usual ? b : a, offsets, {is_usual, lora.scale_of(self_.name()), true});
  }

  Scope experts_, self_, factors_;
  const ExpertsForm& form_;
  std::span<const std::string_view> layers_;
  int64_t inputs_, outputs_;
};

Routes choose_experts(const Scope& self, const Tensor& x, const ExpertsForm& form) {
  Context& context = self.context();
  const Tensor logits = linear(self, x, {form.router, form.count}, {.bias = form.bias, .is_precise = true});
  const Scope router = self / form.router;
  context.declared.bare_weights.push_back({.module = router.name(),
                                           .parameter = (router / "weight").name(),
                                           .weight = (router / "weight").name_in_files(),
                                           .factors = router.name()});
  const Routes routes = route(logits, form.route, context.tally.has_value());
  if (context.tally) context.tally->add(routes);
  return routes;
}

}  // namespace

Tensor mixture(const Scope& self, const Tensor& x, const ExpertsForm& form) {
  const Stack gate_up(self / "experts", form, gate_up_stack, x.cols, 2 * form.width);
  const Stack down(self / "experts", form, down_stack, form.width, x.cols);
  const Routes routes = choose_experts(self, x, form);
  const Tensor inputs = spread(x, routes.slots, form.weighs_inputs ? routes.weights : Tensor{});
  const Tensor both = gate_up(inputs, routes.offsets);
  const Tensor inner =
      form.files >= ExpertFiles::interleaved
          ? clamped_swiglu(both, form.limit)
          : activate(form.activation, both.col_range(0, form.width), both.col_range(form.width, form.width));
  return combine(down(inner, routes.offsets), routes.slots, form.weighs_inputs ? Tensor{} : routes.weights);
}

}  // namespace hone
