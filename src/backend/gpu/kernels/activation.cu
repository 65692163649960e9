#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

// Each activation is x times a gate between 0 and 1.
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

// Calls use(gate_at), so that the choice is made once for a whole piece.
template <typename Use>
HONE_DEVICE void with_gate(ActivationKind kind, Use use) {
  switch (kind) {
    case ActivationKind::silu: return use([](float x) { return sigmoid(x, 1); });
    case ActivationKind::gelu_tanh: return use([](float x) { return tanh_gelu_gate(x); });
    case ActivationKind::gelu_erf: return use([](float x) { return gelu_gate(x); });
    case ActivationKind::clamp:
    case ActivationKind::relu: return use([](float x) { return Gate{x > 0 ? 1.0F : 0.0F, 0}; });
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
    with_gate(p.kind, [&](auto gate_at) {
      put<n>(p.out.at<T>(row, col), [&](int i) { return x[i] * gate_at(x[i]).value * up[i]; });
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
    with_gate(p.kind, [&](auto gate_at) {
      Gate gates[n];
#pragma unroll
      for (int i = 0; i < n; ++i) gates[i] = gate_at(x[i]);
      put<n>(p.d_x.at<T>(row, col),
             [&](int i) { return d_out[i] * (gates[i].value + x[i] * gates[i].slope) * up[i]; });
      if (p.d_up) put<n>(p.d_up.at<T>(row, col), [&](int i) { return d_out[i] * x[i] * gates[i].value; });
    });
  });
}
HONE_ROW_KERNELS(activation_backward, ActivationBackwardParameters, row_threads, 4)

}  // namespace hone::gpu::HONE_TARGET
