#include "graph/ops/activation.h"

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {

Tensor activate(ActivationKind kind, const Tensor& x, const Tensor& up) {
  expect(!up || (up.rows == x.rows && up.cols == x.cols), "a gate and an up projection of one shape");
  const Tensor out = x.graph->temporary_like(x);
  x.graph->add(Activation{x, up, out, kind});
  return out;
}

Tensor clamp(const Tensor& x, float limit) {
  const Tensor out = x.graph->temporary_like(x);
  x.graph->add(Activation{x, {}, out, ActivationKind::clamp, limit});
  return out;
}

void Activation::backward(Gradients& gradients) const {
  if (const Tensor d_out = gradients.of(out)) {
    x.graph->add(ActivationBackward{x, up, d_out, gradients.fresh(x), up ? gradients.fresh(up) : Tensor{},
                                    kind, limit});
  }
}

Tensor clamped_swiglu(const Tensor& x, float limit) {
  expect(x.cols % 2 == 0, "pairs of a gate and an up projection");
  const Tensor out = x.graph->temporary(x.dtype, x.rows, x.cols / 2);
  x.graph->add(ClampedSwiglu{x, out, limit});
  return out;
}

void ClampedSwiglu::backward(Gradients& gradients) const {
  if (const Tensor d_out = gradients.of(out))
    x.graph->add(ClampedSwigluBackward{x, d_out, gradients.fresh(x), limit});
}

}  // namespace hone
