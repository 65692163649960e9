// Convolutions, the ops on runs of rows, and attention that is not causal.
#include <fmt/core.h>

#include "backend/check/check.h"

namespace hone {
namespace {

void add_convolution_check(Checks& checks, ConvolutionForm form, int64_t inputs, int64_t outputs,
                           int64_t band_bytes) {
  const auto [count, height, width] = form.in;
  checks.add_with_weights(
      fmt::format("convolution from {} to {}, {} of {}x{}, stride {}, lead {}", inputs, outputs, count,
                  height, width, form.stride, form.lead),
      [=](Case& c) {
        const Tensor x = c.activation(form.in.pixels(), 2 * inputs).col_range(inputs, inputs);
        const auto once = [&](const Tensor& bias) {
          return convolve(x, c.weight(outputs, inputs * form.taps(), 0.2F), bias, form, band_bytes);
        };
        c.backward_from(add(once(c.weight(1, outputs)), once({})));
      });
}

void add_run_checks(Checks& checks, Frames frames, int64_t cols, int groups) {
  const std::string shape = fmt::format("{} wide, {} runs of {}", cols, frames.count, frames.area());
  const int64_t rows = frames.pixels();
  checks.add_with_weights("group norm and SiLU, " + shape, [=](Case& c) {
    c.backward_from(group_norm(c.activation(rows, cols, 2, 1), c.weight(1, cols, 0.3F, 1), c.weight(1, cols),
                               {frames.count, groups, 1e-5F, true}));
  });
  checks.add("frozen group norm, far from zero, " + shape, [=](Case& c) {
    const Tensor x = c.activation(rows, 2 * cols, 1, 20).col_range(cols, cols);
    c.backward_from(group_norm(x, c.normal(1, cols), c.normal(1, cols), {frames.count, groups, 1e-6F}));
  });
  checks.add("modulation, " + shape, [=](Case& c) {
    const Tensor x = c.activation(rows, cols), terms = c.activation(frames.count, 4 * cols);
    const auto term = [&](int i) { return terms.col_range(i * cols, cols); };
    const Tensor shifted = modulate(modulate(x, {term(0), term(1), {}, 1}), {.shift = term(2)});
    c.backward_from(modulate(shifted, {.scale = term(3), .residual = x}));
  });
  checks.add("upsampling, " + shape,
             [=](Case& c) { c.backward_from(upsample(c.activation(rows, cols), frames)); });
}

// Each run of queries sees all of one run of keys.
void add_open_attention_check(Checks& checks, int runs, int queries, int keys, int heads, int64_t width) {
  checks.add(
      fmt::format("open attention, {} runs of {} queries and {} keys, {} wide", runs, queries, keys, width),
      [=](Case& c) {
        std::vector<Place> places(runs * queries);
        for (int i = 0; i < runs * queries; ++i)
          places[i] = {queries == keys ? i % keys : 0, 0, i / queries * keys, (i / queries + 1) * keys};
        const Tensor q = c.activation(runs * queries, heads * width),
                     both = c.activation(runs * keys, 2 * q.cols);
        c.backward_from(
            attend(q, both.col_range(0, q.cols), both.col_range(q.cols, q.cols), c.places(places),
                   {.heads = heads, .kv_heads = heads, .scale = 0.15F, .causal = false, .longest = keys}));
      });
}

}  // namespace

void add_picture_checks(Checks& checks) {
  add_convolution_check(checks, {{2, 5, 3}}, 3, 5, 1000);
  add_convolution_check(checks, {{1, 4, 6}, 3, 2, 1}, 8, 16, usual_band_bytes);
  add_convolution_check(checks, {{2, 2, 4}, 3, 2, 0}, 8, 3, 600);
  add_run_checks(checks, {2, 3, 2}, 21, 7);
  add_run_checks(checks, {3, 1, 5}, 72, 3);
  checks.add("sums and norms of long runs", [](Case& c) {
    const Tensor x = c.normal(2 * 397, 8);
    sum_runs(x, x, c.graph.temporary(DType::f32, 2, 8), c.graph.temporary(c.dtype, 2, 8));
    group_norm(x, c.normal(1, 8), c.normal(1, 8), {2, 2, 1e-5F});
  });
  checks.add("softmax of rows", [](Case& c) {
    for (const int64_t cols : {5, 1100})
      c.graph.add(Softmax{c.normal(DType::f32, 3, cols, 3, -200), c.graph.temporary(c.dtype, 3, cols)});
  });
  checks.add("joined rows and columns", [](Case& c) {
    const Tensor rows = c.normal(5, 19);
    scatter(rows, c.indices({4, 0, 2}), c.activation(3, 19), Scatter::Mode::assign);
    scatter(rows, c.indices({1, 3}), c.activation(2, 19), Scatter::Mode::assign);
    c.backward_from(side_by_side({c.normal(5, 3), rows, c.activation(5, 8)}));
  });
  add_open_attention_check(checks, 2, 70, 11, 2, 16);
  if (!checks.large) return;
  add_convolution_check(checks, {{2, 24, 40}}, 64, 136, 1200 << 10);
  add_run_checks(checks, {2, 32, 40}, 320, 32);
  add_open_attention_check(checks, 3, 600, 77, 5, 64);
  add_open_attention_check(checks, 2, 328, 328, 2, 128);
}

}  // namespace hone
