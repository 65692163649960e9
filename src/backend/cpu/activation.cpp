#include <numbers>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// Every activation is x times a gate that rises from 0 to 1.
struct Gate {
  Floats value, slope;
};

// The logistic function of some u, whose own slope is `u_slope`.
HWY_INLINE Gate logistic(Floats u, Floats u_slope) {
  const Floats value = splat(1) / (splat(1) + exp(hn::Neg(u)));
  return {value, value * (splat(1) - value) * u_slope};
}

// The standard normal distribution, to 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Gate normal(Floats x) {
  const Floats bell = exp(splat(-0.5F) * x * x);
  const Floats t =
      splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F / std::numbers::sqrt2_v<float>), splat(1));
  Floats series = splat(1.061405429F);
#pragma GCC unroll 4
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    series = hn::MulAdd(series, t, splat(term));
  }
  const Floats tail = splat(0.5F) * series * t * bell;
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  return {hn::IfThenElse(x < zeros(), tail, splat(1) - tail), splat(peak) * bell};
}

HWY_INLINE Gate gate_of(ActivationKind kind, Floats x) {
  switch (kind) {
    case ActivationKind::silu: return logistic(x, splat(1));
    case ActivationKind::gelu_tanh: {  // (1 + tanh(u)) / 2 is the logistic function of 2u
      constexpr float linear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
      constexpr float cubic = 0.044715F * linear;
      return logistic(x * hn::MulAdd(x * x, splat(cubic), splat(linear)),
                      hn::MulAdd(x * x, splat(3 * cubic), splat(linear)));
    }
    case ActivationKind::gelu_erf: return normal(x);
    case ActivationKind::clamp:
    case ActivationKind::relu: break;
  }
  return {hn::IfThenElseZero(x > zeros(), splat(1)), zeros()};
}

void run_activation(const Activation& op) {
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), up(op.up, row), out(op.out, row);
    for_each_vector(first, end, [&](Columns at) {
      const Floats input = x[at];
      const Floats value = input * gate_of(op.kind, input).value;
      out.set(at, up ? value * up[at] : value);
    });
  });
}

void run_activation_backward(const ActivationBackward& op) {
  for_each_run(op.x, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), up(op.up, row), d_out(op.d_out, row), d_x(op.d_x, row), d_up(op.d_up, row);
    for_each_vector(first, end, [&](Columns at) {
      const Floats input = x[at];
      const Floats gradient = d_out[at];
      const Gate gate = gate_of(op.kind, input);
      d_x.set(at, hn::MulAdd(input, gate.slope, gate.value) * (up ? gradient * up[at] : gradient));
      if (up) d_up.set(at, gradient * input * gate.value);
    });
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Activation, run_activation)
HONE_DISPATCH(ActivationBackward, run_activation_backward)
}  // namespace hone::cpu
#endif
