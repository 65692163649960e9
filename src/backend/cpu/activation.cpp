#include <numbers>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// Every activation but the clamp and tanh is x times a gate that rises from 0 to 1.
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
    case ActivationKind::quick_gelu: return logistic(x * splat(1.702F), splat(1.702F));
    case ActivationKind::clamp:
    case ActivationKind::tanh:
    case ActivationKind::relu: break;
  }
  return {hn::IfThenElseZero(x > zeros(), splat(1)), zeros()};
}

// A function's value, and its slope there.
struct Point {
  Floats value, slope;
};

// Min and Max could lose a NaN.
HWY_INLINE Point at_most(Floats x, Floats limit) {
  return {hn::IfThenElse(x > limit, limit, x), hn::IfThenZeroElse(x > limit, splat(1))};
}

HWY_INLINE Point within(Floats x, Floats limit) {
  const Point size = at_most(hn::Abs(x), limit);
  return {hn::CopySignToAbs(size.value, x), size.slope};
}

HWY_INLINE Point gated(Floats x, const Gate& gate) {
  return {x * gate.value, hn::MulAdd(x, gate.slope, gate.value)};
}

// Near 0, the logistic form would cancel.
HWY_INLINE Point hyperbolic(Floats x) {
  const Floats square = x * x;
  const Floats series =
      x * hn::MulAdd(square, hn::MulAdd(square, splat(2.0F / 15), splat(-1.0F / 3)), splat(1));
  const Gate gate = logistic(x + x, splat(4));
  return {hn::IfThenElse(square < splat(0.01F), series, hn::MulAdd(gate.value, splat(2), splat(-1))),
          gate.slope};
}

HWY_INLINE Point activated(ActivationKind kind, Floats x, float limit) {
  if (kind == ActivationKind::tanh) return hyperbolic(x);
  return kind == ActivationKind::clamp ? within(x, splat(limit)) : gated(x, gate_of(kind, x));
}

void run_activation(const Activation& op) {
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), up(op.up, row), out(op.out, row);
    for_each_vector(first, end, [&](Columns at) {
      const Floats value = activated(op.kind, x[at], op.limit).value;
      out.set(at, up ? value * up[at] : value);
    });
  });
}

void run_activation_backward(const ActivationBackward& op) {
  for_each_run(op.x, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), up(op.up, row), d_out(op.d_out, row), d_x(op.d_x, row), d_up(op.d_up, row);
    for_each_vector(first, end, [&](Columns at) {
      const Floats gradient = d_out[at];
      const Point point = activated(op.kind, x[at], op.limit);
      d_x.set(at, point.slope * (up ? gradient * up[at] : gradient));
      if (up) d_up.set(at, gradient * point.value);
    });
  });
}

// The two factors of a clamped SwiGLU.
struct Factors {
  Point gate, up;
};

HWY_INLINE Factors factors_of(const Neighbours& x, Floats limit) {
  const Floats steepness = splat(1.702F);
  const Point capped = at_most(x.first, limit), up = within(x.second, limit);
  const Point swish = gated(capped.value, logistic(steepness * capped.value, steepness));
  return {{swish.value, swish.slope * capped.slope}, {up.value + splat(1), up.slope}};
}

void run_clamped_swiglu(const ClampedSwiglu& op) {
  for_each_run(op.out, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), out(op.out, row);
    for_each_vector(first, end, [&](Columns at) {
      const auto [gate, up] = factors_of(pairs_at(x, at), splat(op.limit));
      out.set(at, gate.value * up.value);
    });
  });
}

void run_clamped_swiglu_backward(const ClampedSwigluBackward& op) {
  for_each_run(op.d_out, [&](int64_t row, int64_t first, int64_t end) {
    const Row x(op.x, row), d_out(op.d_out, row), d_x(op.d_x, row);
    for_each_vector(first, end, [&](Columns at) {
      const auto [gate, up] = factors_of(pairs_at(x, at), splat(op.limit));
      const Floats gradient = d_out[at];
      set_pairs(d_x, at, {gradient * gate.slope * up.value, gradient * gate.value * up.slope});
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
HONE_DISPATCH(ClampedSwiglu, run_clamped_swiglu)
HONE_DISPATCH(ClampedSwigluBackward, run_clamped_swiglu_backward)
}  // namespace hone::cpu
#endif
