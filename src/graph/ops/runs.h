// Ops on a tensor whose rows form equal runs, such as the pixels of each picture of a batch.
#pragma once

#include "graph/tensor.h"

namespace hone {

class Gradients;

// out = residual + x * (offset + scale) + shift, where `scale` and `shift` have a row for each run. Of those
// two and `residual`, any may be absent; with no scale, x counts once. `out` may be `residual`.
struct Modulation {
  Tensor scale, shift, residual;
  float offset = 0;
};

struct Modulate {
  static constexpr const char* name = "modulate";
  Tensor x, out;
  Modulation by;

  Operands operands() {
    return {reads(x), reads(by.scale), reads(by.shift), reads(by.residual), writes(out)};
  }
  [[nodiscard]] int64_t run_rows() const { return x.rows / (by.scale ? by.scale : by.shift).rows; }
  void backward(Gradients& gradients) const;
};

Tensor modulate(const Tensor& x, const Modulation& by);

// For each run and column, the sum of a, and that of a * b. Either result may be absent, or f32.
struct RunSums {
  static constexpr const char* name = "run_sums";
  Tensor a, b, sums, products;
  Tensor partials;  // f32 [runs * parts, 2 * cols]

  Operands operands() { return {reads(a), reads(b), writes(sums), writes(products), scratches(partials)}; }
  [[nodiscard]] int64_t runs() const { return (sums ? sums : products).rows; }
};

void sum_runs(const Tensor& a, const Tensor& b, const Tensor& sums, const Tensor& products);

struct GroupNormForm {
  int runs = 1;
  int groups = 1;  // of columns
  float epsilon = 0;
  bool silu = false;  // on the result
};

// out = normalised(x) * weight + bias, with one mean and one deviation for each group of each run.
struct GroupNorm {
  static constexpr const char* name = "group_norm";
  Tensor x, weight, bias, out;
  Tensor stats;     // f32 [runs, 2 * cols]: each column's mean, and then 1 / its deviation
  Tensor partials;  // as above
  Tensor totals;    // f32, as `stats`
  GroupNormForm form;

  Operands operands() {
    return {reads(x),      reads(weight),       reads(bias),      writes(out),
            writes(stats), scratches(partials), scratches(totals)};
  }
  void backward(Gradients& gradients) const;
};

Tensor group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, GroupNormForm form);

// d_weight and d_bias are optional, are added to, and may be f32.
struct GroupNormBackward {
  static constexpr const char* name = "group_norm_backward";
  Tensor x, weight, bias, stats, d_out, d_x, d_weight, d_bias;
  Tensor partials, totals;
  Tensor means;  // f32, as `stats`
  GroupNormForm form;

  Operands operands() {
    return {reads(x),        reads(weight),     reads(bias),     reads(stats),        reads(d_out),
            writes(d_x),     updates(d_weight), updates(d_bias), scratches(partials), scratches(totals),
            scratches(means)};
  }
};

}  // namespace hone
