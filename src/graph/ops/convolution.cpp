#include <algorithm>

#include "base/error.h"
#include "graph/gradients.h"
#include "graph/ops/convolution_parts.h"

namespace hone {
namespace {

// Equal bands, of whole tiles where they are large.
Tensor patches_for(const Tensor& x, int64_t pixels, int taps, int64_t band_bytes) {
  const int64_t most = std::max<int64_t>(band_bytes / (taps * x.cols * size_of(x.dtype)), 1);
  const int64_t band = round_up(ceil_div(pixels, ceil_div(pixels, most)), most >= 1024 ? 128 : 1);
  return x.graph->temporary(x.dtype, std::min(band, pixels), taps * x.cols);
}

void add_convolution(Convolution op, int64_t band_bytes) {
  Graph& graph = *op.x.graph;
  const Tensor patches = patches_for(op.x, op.out.rows, op.form.taps(), band_bytes);
  op.room = {
      patches,
      op.backwards ? graph.temporary(op.x.dtype, patches.cols, op.out.cols) : graph.temporary_like(op.weight),
      workspace_of_product(op.out.row_range(0, patches.rows), patches.cols)};
  graph.add(op);
}

// Calls multiply(patches, first pixel) after adding the op that makes them.
template <typename Multiply>
void for_each_band(std::vector<Op>& parts, Patches all, int64_t pixels, const Multiply& multiply) {
  for (int64_t first = 0; first < pixels; first += all.out.rows) {
    Patches band = all;
    band.out = all.out.row_range(0, std::min(all.out.rows, pixels - first));
    band.first = static_cast<int>(first);
    parts.emplace_back(band);
    parts.emplace_back(multiply(band.out, first));
  }
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, ConvolutionForm form,
                int64_t band_bytes) {
  expect(x.rows == form.in.pixels() && form.out().larger(form.stride) == form.in,
         "pictures of whole strides");
  expect(weight.cols == x.cols * form.taps() && weight.is_dense(), "a weight for each input and tap");
  const Tensor out = x.graph->temporary(x.dtype, form.out().pixels(), weight.rows);
  add_convolution({.x = x, .weight = weight, .bias = bias, .out = out, .form = form}, band_bytes);
  return out;
}

void Convolution::backward(Gradients& gradients) const {
  const Tensor d_out = gradients.of(out);
  if (!d_out) return;
  Graph& graph = *x.graph;
  if (gradients.wanted(x)) {
    const auto [d_x, adds] = gradients.into(x);
    add_convolution({d_out, weight, {}, d_x, {}, form, true, adds}, room.patches.bytes());
  }
  if (gradients.wanted(weight)) {
    const Tensor sums = graph.temporary(DType::f32, weight.rows, weight.cols);
    const ConvolutionRoom own{graph.temporary_like(room.patches), sums,
                              workspace_of_product(sums, room.patches.rows)};
    graph.add(ConvolutionWeightBackward{x, d_out, gradients.total(weight), own, form});
  }
  if (gradients.wanted(bias)) add_column_sums(gradients.total(bias), d_out);
}

std::vector<Op> parts_of(const Convolution& op) {
  const ConvolutionRoom& room = op.room;
  std::vector<Op> parts{SortTaps{op.weight, room.sorted, op.form.taps(),
                                 op.backwards ? SortTaps::Way::by_tap : SortTaps::Way::by_output}};
  for_each_band(parts, {op.x, room.patches, op.form, 0, op.backwards}, op.out.rows,
                [&](const Tensor& patches, int64_t first) {
                  return Matmul{patches,        room.sorted,
                                op.bias,        op.out.row_range(first, patches.rows),
                                room.workspace, {.transpose_b = !op.backwards, .accumulate = op.accumulate}};
                });
  return parts;
}

std::vector<Op> parts_of(const ConvolutionWeightBackward& op) {
  const ConvolutionRoom& room = op.room;
  std::vector<Op> parts;
  for_each_band(
      parts, {op.x, room.patches, op.form}, op.d_out.rows, [&](const Tensor& patches, int64_t first) {
        return Matmul{op.d_out.row_range(first, patches.rows),       patches, {}, room.sorted, room.workspace,
                      {.transpose_a = true, .accumulate = first > 0}};
      });
  parts.emplace_back(SortTaps{op.d_weight, room.sorted, op.form.taps(), SortTaps::Way::back});
  return parts;
}

Tensor upsample(const Tensor& x, Frames frames) {
  expect(x.rows == frames.pixels(), "a row for each pixel");
  const Tensor out = x.graph->temporary(x.dtype, 4 * x.rows, x.cols);
  x.graph->add(Upsample{x, out, frames});
  return out;
}

void Upsample::backward(Gradients& gradients) const {
  if (const Tensor d_large = gradients.of(large))
    small.graph->add(Upsample{gradients.fresh(small), d_large, frames, true});
}

}  // namespace hone
