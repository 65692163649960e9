// Moving the tokens' rows to their slots and back.
#include "backend/gpu/kernels/pieces.h"
#include "backend/gpu/kernels/routing_parameters.h"

namespace hone::gpu::HONE_TARGET {

HONE_DEVICE float weight_of(View weights, int64_t token, int choice) {
  return weights ? *weights.at<float>(token, choice) : 1;
}

// The waves of one token are neighbours, so all but one find its row in a cache.
template <typename T, int n>
HONE_DEVICE void spread(const SpreadParameters& p) {
  constexpr int batch = 4;  // pieces in flight
  const auto wave = static_cast<int>(grid_thread() / wave_width);
  const int token = wave / p.choices, choice = wave % p.choices;
  if (token >= p.tokens) return;
  const int slot = *p.slots.at<int>(token, choice);
  const float weight = weight_of(p.weights, token, choice);
  float dot = 0;
#pragma unroll 1
  for (int first = lane_index(); first < p.pieces; first += batch * wave_width) {
    Piece<T, n> x[batch] = {}, partners[batch] = {};
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      const int piece = first + b * wave_width;
      if (piece >= p.pieces) continue;
      x[b] = load_piece<n>(p.x.at<T>(token, piece * n));
      partners[b] = load_optional<T, n>(p.partners, slot, piece * n);
    }
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      const int piece = first + b * wave_width;
      if (p.out && piece < p.pieces)
        put<n>(p.out.at<T>(slot, piece * n), [&](int i) { return x[b][i] * weight; });
#pragma unroll
      for (int i = 0; i < n; ++i) dot += x[b][i] * partners[b][i];
    }
  }
  if (!p.dots) return;
  dot = wave_reduce(dot, Sum());
  if (lane_index() == 0) *p.dots.at<float>(token, choice) = dot;
}
HONE_ROW_KERNELS(spread, SpreadParameters, row_threads, 3)

template <typename T, int n>
HONE_DEVICE void combine(const CombineParameters& p) {
  constexpr int batch = 4;  // rows in flight
  for_each_piece<n>(p.extent, [&](int64_t token, int64_t col) {
    float sums[n] = {};
#pragma unroll 1
    for (int first = 0; first < p.choices; first += batch) {
      int slots[batch];
      float weights[batch];
      Piece<T, n> y[batch] = {};
#pragma unroll
      for (int b = 0; b < batch; ++b) {
        const int choice = min(first + b, p.choices - 1);
        slots[b] = *p.slots.at<int>(token, choice);
        weights[b] = weight_of(p.weights, token, choice);
      }
#pragma unroll
      for (int b = 0; b < batch; ++b) {
        if (first + b < p.choices) y[b] = load_piece<n>(p.y.at<T>(slots[b], col));
      }
#pragma unroll
      for (int i = 0; i < batch * n; ++i) sums[i % n] += weights[i / n] * y[i / n][i % n];
    }
    put<n>(p.out.at<T>(token, col), [&](int i) { return sums[i]; }, p.accumulate);
  });
}
HONE_ROW_KERNELS(combine, CombineParameters, row_threads, 4)

}  // namespace hone::gpu::HONE_TARGET
