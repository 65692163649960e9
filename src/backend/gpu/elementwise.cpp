#include <algorithm>
#include <numeric>

#include "backend/gpu/kernels/routing_parameters.h"
#include "backend/gpu/rows.h"
#include "base/error.h"
#include "base/mxfp4.h"

namespace hone::gpu {
namespace {

std::vector<Launch> latent_launches(const SplitLatent& op, bool backward, const Target& target) {
  const auto values = static_cast<int>(op.v.cols / op.heads), keys = static_cast<int>(op.k.cols / op.heads);
  const auto own = static_cast<int>(keys - op.shared.cols);
  return over("split_latent",
              Pieces::of({op.both, op.shared, op.k, op.v}, std::gcd(own, std::gcd(keys, values))),
              op.both.rows, op.both.cols + op.shared.cols, target,
              LatentParameters{Extent(), view_of(op.both), view_of(op.shared), view_of(op.k), view_of(op.v),
                               op.heads, own, keys, values, backward});
}

}  // namespace

std::vector<Launch> launches(const Add& op, const Target& target) {
  return over("add", {op.a, op.b, op.out}, target,
              AddParameters{Extent(), view_of(op.a), view_of(op.b), view_of(op.out)});
}

std::vector<Launch> launches(const Copy& op, const Target& target) {
  expect((op.x.dtype == DType::i32) == (op.out.dtype == DType::i32), "a copy of integers to be integers");
  // The f32 kernel moves the bits as they are.
  const TypedView out{view_of(op.out), size_of(op.out.dtype) == 4};
  return over("copy", {op.x, op.out}, target, CopyParameters{Extent(), view_of(op.x), out});
}

std::vector<Launch> launches(const Fill& op, const Target& target) {
  expect(op.out.dtype != DType::i32, "floating-point values to fill");
  return over("fill", {op.out}, target, FillParameters{Extent(), view_of(op.out), op.value});
}

std::vector<Launch> launches(const FillNormal& op, const Target& target) {
  return over("fill_normal", {op.out.as_one_row()}, target,
              FillNormalParameters{Extent(), view_of(op.out), op.key, op.deviation});
}

std::vector<Launch> launches(const Accumulate& op, const Target& target) {
  return over("accumulate", {op.x.as_one_row(), op.total.as_one_row()}, target,
              AccumulateParameters{Extent(), view_of(op.x), view_of(op.key), view_of(op.total), op.site});
}

std::vector<Launch> launches(const Dropout& op, const Target& target) {
  return over("dropout", {op.x, op.out}, target,
              DropoutParameters{Extent(), view_of(op.x), view_of(op.places), view_of(op.key), view_of(op.out),
                                op.site, random::drop_threshold(op.probability), 1 / (1 - op.probability),
                                op.accumulate});
}

std::vector<Launch> launches(const Activation& op, const Target& target) {
  return over(
      "activation", {op.x, op.up, op.out}, target,
      ActivationParameters{Extent(), view_of(op.x), view_of(op.up), view_of(op.out), op.kind, op.limit});
}

std::vector<Launch> launches(const ActivationBackward& op, const Target& target) {
  return over("activation_backward", {op.x, op.up, op.d_out, op.d_x, op.d_up}, target,
              ActivationBackwardParameters{Extent(), view_of(op.x), view_of(op.up), view_of(op.d_out),
                                           view_of(op.d_x), view_of(op.d_up), op.kind, op.limit});
}

std::vector<Launch> launches(const ClampedSwiglu& op, const Target& target) {
  return over("clamped_swiglu", {op.out, op.x}, target,
              ClampedSwigluParameters{Extent(), view_of(op.x), view_of(op.out), op.limit});
}

std::vector<Launch> launches(const ClampedSwigluBackward& op, const Target& target) {
  return over(
      "clamped_swiglu_backward", {op.d_out, op.x, op.d_x}, target,
      ClampedSwigluBackwardParameters{Extent(), view_of(op.x), view_of(op.d_out), view_of(op.d_x), op.limit});
}

std::vector<Launch> launches(const Rope& op, const Target& target) {
  const auto half = static_cast<int>(op.table.cols / 2);
  const auto heads = static_cast<int>((op.q.cols + op.k.cols) / op.head_width());
  return over("rope", Pieces::of({op.q, op.k, op.table}, std::gcd(half, op.form.still)), op.q.rows,
              ceil_div(heads, rope_heads) * half, target,
              RopeParameters{Extent(), view_of(op.q), view_of(op.k), view_of(op.places), view_of(op.table),
                             static_cast<int>(op.q.cols / op.head_width()), heads, half, op.form.still,
                             op.inverse ? -1.0F : 1.0F, op.form.neighbours});
}

std::vector<Launch> launches(const SplitLatent& op, const Target& target) {
  return latent_launches(op, false, target);
}

std::vector<Launch> launches(const SplitLatentBackward& op, const Target& target) {
  return latent_launches({op.d_both, op.d_shared, op.d_k, op.d_v, op.heads}, true, target);
}

std::vector<Launch> launches(const Combine& op, const Target& target) {
  return over("combine", {op.out, op.y}, target,
              CombineParameters{Extent(), view_of(op.y), view_of(op.slots), view_of(op.weights),
                                view_of(op.out), static_cast<int>(op.slots.cols), op.accumulate});
}

std::vector<Launch> launches(const Gather& op, const Target& target) {
  return over("gather", {op.out, op.table}, target,
              GatherParameters{Extent(), view_of(op.table), view_of(op.index), view_of(op.out)});
}

std::vector<Launch> launches(const Scatter& op, const Target& target) {
  ScatterParameters parameters{Extent(), view_of(op.x), view_of(op.index), typed_view_of(op.table),
                               op.mode != Scatter::Mode::assign};
  if (op.mode != Scatter::Mode::add) return over("scatter", {op.x, op.table}, target, parameters);

  const Pieces pieces = Pieces::of({op.x, op.table}, op.x.cols);
  parameters.extent = {op.x.rows, 0, op.x.cols / pieces.elements()};
  const int shared_bytes = row_threads * scatter_pieces * pieces.elements() * static_cast<int>(sizeof(float));
  return {launch_of(pieces.kernel("scatter_sum"), {ceil_div(op.x.rows, scatter_rows)}, row_threads,
                    shared_bytes, parameters)};
}

std::vector<Launch> launches(const CrossEntropyBackward& op, const Target& target) {
  return over("cross_entropy_backward", {op.logits}, target,
              CrossEntropyBackwardParameters{Extent(), view_of(op.logits), view_of(op.labels),
                                             view_of(op.log_sums), view_of(op.d_losses), op.classes});
}

std::vector<Launch> launches(const Logistic& op, const Target& /*target*/) {
  return {launch_of("logistic", {ceil_div(op.logits.rows, row_threads)}, row_threads, 0,
                    LogisticParameters{floats_of(op.logits), floats_of(op.labels), floats_of(op.weight),
                                       floats_of(op.losses), floats_of(op.d_logits), op.logits.rows})};
}

std::vector<Launch> launches(const Dequantize& op, const Target& target) {
  const auto* const packed = reinterpret_cast<const uint8_t*>(op.packed.data);
  const Tensor out = op.out.as_one_row();
  std::vector<Launch> all =
      op.packing == Packing::mxfp4
          ? over("dequantize_mxfp4", {out}, target,
                 Mxfp4Parameters{Extent(), packed, packed + mxfp4::scales_at(out.cols), view_of(out)})
          : over("dequantize", {out}, target,
                 DequantizeParameters{Extent(), packed, view_of(out),
                                      nf4::Layout(out.cols, op.packing == Packing::nested)});
  for (Launch& launch : all) launch.shared_bytes = sizeof(nf4::Header::values);
  return all;
}

std::vector<Launch> launches(const OptimizerStep& op, const Target& target) {
  const OptimizerForm& form = op.form;
  OptimizerParameters parameters{Extent(),
                                 view_of(op.weights),
                                 view_of(op.gradients),
                                 view_of(op.moment1),
                                 view_of(op.moment2),
                                 view_of(op.scales),
                                 view_of(op.working),
                                 view_of(op.schedule),
                                 view_of(op.sum_squares),
                                 view_of(op.key),
                                 op.moment1 ? form.beta1 : 0,
                                 op.moment1 ? form.beta2 : 1,
                                 form.epsilon,
                                 form.weight_decay,
                                 form.max_norm,
                                 form.decayed};
  if (!op.scales)
    return over("optimizer_step", {op.weights, op.gradients, op.moment1, op.moment2, op.working}, target,
                parameters);
  parameters.extent = {1, 0, op.weights.cols / moment_piece};
  return {launch_of("optimizer_step_8bit" + suffix_of(op.weights.dtype),
                    {ceil_div(parameters.extent.pieces, row_threads)}, row_threads, 0, parameters)};
}

}  // namespace hone::gpu
