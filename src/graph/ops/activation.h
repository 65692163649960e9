#pragma once

#include "graph/activation_kind.h"
#include "graph/tensor.h"

namespace hone {

class Gradients;

// out = f(x) * up, or f(x) if there is no `up`.
struct Activation {
  static constexpr const char* name = "activation";
  Tensor x, up, out;
  ActivationKind kind;
  float limit = 0;  // `clamp` holds x between this and its negative

  Operands operands() { return {reads(x), reads(up), writes(out)}; }
  void backward(Gradients& gradients) const;
};

Tensor activate(ActivationKind kind, const Tensor& x, const Tensor& up = {});
Tensor clamp(const Tensor& x, float limit);

struct ActivationBackward {
  static constexpr const char* name = "activation_backward";
  Tensor x, up, d_out, d_x;
  Tensor d_up;  // with `up`
  ActivationKind kind;
  float limit = 0;

  Operands operands() { return {reads(x), reads(up), reads(d_out), writes(d_x), writes(d_up)}; }
};

// GPT-OSS's. The columns of x are a gate and an up projection by turns. The gate is held below `limit`, and
// `up` within it on both sides; out = (up + 1) * gate * sigmoid(1.702 * gate).
struct ClampedSwiglu {
  static constexpr const char* name = "clamped_swiglu";
  Tensor x, out;
  float limit;

  Operands operands() { return {reads(x), writes(out)}; }
  void backward(Gradients& gradients) const;
};

Tensor clamped_swiglu(const Tensor& x, float limit);

// As in PyTorch, a value at the limit has a gradient, and one beyond it has none.
struct ClampedSwigluBackward {
  static constexpr const char* name = "clamped_swiglu_backward";
  Tensor x, d_out, d_x;
  float limit;

  Operands operands() { return {reads(x), reads(d_out), writes(d_x)}; }
};

}  // namespace hone
