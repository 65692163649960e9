// Products in which each expert has its own rows: from offsets[e] up to offsets[e + 1] (see routing.h). The
// host never learns the offsets. An expert may have no rows, or all of them.
//
// A stack is a dense tensor that holds the experts' matrices one after another, whatever its own shape.
#pragma once

#include "graph/tensor.h"

namespace hone {

class Gradients;

struct GroupedForm {
  bool transpose_b = false;
  float scale = 1;
  bool accumulate = false;
};

// For each expert's rows, out = scale * a b + bias, added to what `out` holds if `accumulate`. All have one
// type.
struct GroupedMatmul {
  static constexpr const char* name = "grouped_matmul";
  Tensor a;     // [slots, k]
  Tensor b;     // a stack of [k, n], or of [n, k] to be transposed
  Tensor bias;  // [experts, n], optional
  Tensor offsets;
  Tensor out;  // [slots, n]
  Tensor workspace;
  GroupedForm form;

  Operands operands() {
    return {reads(a),
            reads(b),
            reads(bias),
            reads(offsets),
            writes_or_adds(out, form.accumulate),
            scratches(workspace)};
  }
  [[nodiscard]] int64_t experts() const { return offsets.cols - 1; }
  [[nodiscard]] double flops() const { return 2.0 * static_cast<double>(out.size() * a.cols); }
  void backward(Gradients& gradients) const;
};

void grouped_matmul_into(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& offsets,
                         GroupedForm form, const Tensor& bias = {});
Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& offsets, GroupedForm form,
                      const Tensor& bias = {});

// The gradient of a stack: for each expert, out = scale * a' b over its rows, added to what `out` holds if
// `accumulate`. `out` has the type of the factors, or f32.
struct GroupedOuterProduct {
  static constexpr const char* name = "grouped_outer_product";
  Tensor a;  // [slots, m]
  Tensor b;  // [slots, n]
  Tensor offsets;
  Tensor out;  // a stack of [m, n]
  Tensor workspace;
  float scale = 1;
  bool accumulate = false;

  Operands operands() {
    return {reads(a), reads(b), reads(offsets), writes_or_adds(out, accumulate), scratches(workspace)};
  }
  [[nodiscard]] int64_t experts() const { return offsets.cols - 1; }
  [[nodiscard]] double flops() const { return 2.0 * static_cast<double>(a.size() * b.cols); }
};

// An expert's matrix in a stack, once that is bound to memory.
Tensor matrix_of(const Tensor& stack, int64_t expert, int64_t rows, int64_t cols);

}  // namespace hone
