#include "backend/gpu/kernels/pairs.h"

namespace hone::gpu::HONE_TARGET {

// Each activation but the clamp and tanh is x times a gate between 0 and 1.
struct Gate {
  float value, slope;
};

// Of z, which grows with x at the rate `z_slope`.
HONE_DEVICE Gate sigmoid(float z, float z_slope) {
  const float value = fast_reciprocal(1 + fast_exp(-z));
  return {value, value * (1 - value) * z_slope};
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
HONE_DEVICE Gate tanh_gelu_gate(float x) {
  constexpr float linear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
  constexpr float cubic = linear * 0.044715F;
  return sigmoid(x * (linear + cubic * x * x), linear + 3 * cubic * x * x);
}

// The normal distribution, by formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
HONE_DEVICE Gate gelu_gate(float x) {
  const float density = 0.3989422804014327F * fast_exp(-0.5F * x * x);
  const float t = fast_reciprocal(1 + 0.2316419F * __builtin_fabsf(x));
  const float tail =
      density * t *
      (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  return {x < 0 ? tail : 1 - tail, density};
}

// A function's value, and its slope there.
struct Point {
  float value, slope;
};

HONE_DEVICE Point gated(float x, Gate gate) { return {x * gate.value, gate.value + x * gate.slope}; }

// These two keep a NaN.
HONE_DEVICE Point at_most(float x, float limit) { return x > limit ? Point{limit, 0} : Point{x, 1}; }
HONE_DEVICE Point within(float x, float limit) { return x < -limit ? Point{-limit, 0} : at_most(x, limit); }

// Near 0, the sigmoid's form would cancel.
HONE_DEVICE Point hyperbolic(float x) {
  const Gate gate = sigmoid(2 * x, 4);
  const float square = x * x;
  return {square < 0.01F ? x * (1 + square * (square * (2.0F / 15) - 1.0F / 3)) : 2 * gate.value - 1,
          gate.slope};
}

// Calls use(function), so that the choice is made once for a whole piece.
template <typename Use>
HONE_DEVICE void with_function(ActivationKind kind, float limit, Use use) {
  switch (kind) {
    case ActivationKind::silu: return use([](float x) { return gated(x, sigmoid(x, 1)); });
    case ActivationKind::quick_gelu:
      return use([](float x) { return gated(x, sigmoid(1.702F * x, 1.702F)); });
    case ActivationKind::tanh: return use([](float x) { return hyperbolic(x); });
    case ActivationKind::gelu_tanh: return use([](float x) { return gated(x, tanh_gelu_gate(x)); });
    case ActivationKind::gelu_erf: return use([](float x) { return gated(x, gelu_gate(x)); });
    case ActivationKind::relu: return use([](float x) { return gated(x, {x > 0 ? 1.0F : 0.0F, 0}); });
    case ActivationKind::clamp: return use([=](float x) { return within(x, limit); });
  }
}

template <typename T, int n>
HONE_DEVICE Piece<T, n> load_up(View up, int64_t row, int64_t col) {
  return up ? load_piece<n>(up.at<T>(row, col)) : make_piece<T, n>([](int) { return 1.0F; });
}

template <typename T, int n>
HONE_DEVICE void activation(const ActivationParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_piece<n>(p.x.at<T>(row, col));
    const auto up = load_up<T, n>(p.up, row, col);
    with_function(p.kind, p.limit, [&](auto function) {
      put<n>(p.out.at<T>(row, col), [&](int i) { return function(x[i]).value * up[i]; });
    });
  });
}
HONE_ROW_KERNELS(activation, ActivationParameters, row_threads, 6)

template <typename T, int n>
HONE_DEVICE void activation_backward(const ActivationBackwardParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_piece<n>(p.x.at<T>(row, col));
    const auto d_out = load_piece<n>(p.d_out.at<T>(row, col));
    const auto up = load_up<T, n>(p.up, row, col);
    with_function(p.kind, p.limit, [&](auto function) {
      Point points[n];
#pragma unroll
      for (int i = 0; i < n; ++i) points[i] = function(x[i]);
      put<n>(p.d_x.at<T>(row, col), [&](int i) { return d_out[i] * points[i].slope * up[i]; });
      if (p.d_up) put<n>(p.d_up.at<T>(row, col), [&](int i) { return d_out[i] * points[i].value; });
    });
  });
}
HONE_ROW_KERNELS(activation_backward, ActivationBackwardParameters, row_threads, 4)

// The two factors of a clamped SwiGLU.
struct Factors {
  Point gate, up;
};

HONE_DEVICE Factors factors_of(float gate, float up, float limit) {
  constexpr float steepness = 1.702F;
  const Point capped = at_most(gate, limit), held = within(up, limit);
  const Point swish = gated(capped.value, sigmoid(steepness * capped.value, steepness));
  return {{swish.value, swish.slope * capped.slope}, {held.value + 1, held.slope}};
}

template <typename T, int n>
HONE_DEVICE void clamped_swiglu(const ClampedSwigluParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_two<n>(p.x.at<T>(row, 2 * col));
    put<n>(p.out.at<T>(row, col), [&](int i) {
      const auto [gate, up] = factors_of(x[2 * i], x[2 * i + 1], p.limit);
      return gate.value * up.value;
    });
  });
}
HONE_ROW_KERNELS(clamped_swiglu, ClampedSwigluParameters, row_threads, 4)

template <typename T, int n>
HONE_DEVICE void clamped_swiglu_backward(const ClampedSwigluBackwardParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto x = load_two<n>(p.x.at<T>(row, 2 * col));
    const auto d_out = load_piece<n>(p.d_out.at<T>(row, col));
    put_two<n>(p.d_x.at<T>(row, 2 * col), [&](int i) {
      const auto [gate, up] = factors_of(x[i & ~1], x[i | 1], p.limit);
      return d_out[i / 2] * (i % 2 == 0 ? gate.slope * up.value : gate.value * up.slope);
    });
  });
}
HONE_ROW_KERNELS(clamped_swiglu_backward, ClampedSwigluBackwardParameters, row_threads, 4)

}  // namespace hone::gpu::HONE_TARGET
