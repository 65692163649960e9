#include "backend/gpu/kernels/pieces.h"
#include "graph/moment_code.h"

namespace hone::gpu::HONE_TARGET {

// What is the same for every weight in a step. Adagrad comes with betas of 0 and 1.
struct OptimizerSchedule {
  HONE_DEVICE explicit OptimizerSchedule(const OptimizerParameters& p) {
    const float* schedule = p.schedule.at<float>(0);
    const float norm = fast_sqrt(*p.sum_squares.at<float>(0));
    rate = schedule[0];
    unbias1 = p.moment1 ? fast_reciprocal(schedule[1]) : 1;
    unbias2 = p.moment1 ? fast_reciprocal(schedule[2]) : 1;
    newest2 = p.moment1 ? 1 - p.beta2 : 1;
    clip = p.max_norm > 0 ? min(1.0F, p.max_norm * fast_reciprocal(norm + 1e-6F)) : 1;
    skipped = !__builtin_isfinite(norm);
    key = *p.key.at<random::Key>(0);
  }

  float rate, unbias1, unbias2, newest2, clip;
  bool skipped;
  random::Key key;
};

// Steps the n weights from `col` on, and their moments `m` and `v` in place.
template <typename T, int n>
HONE_DEVICE void step_weights(const OptimizerParameters& p, const OptimizerSchedule& step, int64_t col,
                              float (&m)[n], float (&v)[n]) {
  const auto gradients = load_piece<n>(p.gradients.at<T>(0, col));
  const auto weights = load_piece<n>(p.weights.at<T>(0, col));
  float stepped[n];
  const int decayed = static_cast<int>(max<int64_t>(min<int64_t>(p.decayed - col, n), 0));
#pragma unroll
  for (int i = 0; i < n; ++i) {
    const float gradient = step.clip * gradients[i];
    m[i] = p.beta1 * m[i] + (1 - p.beta1) * gradient;
    v[i] = p.beta2 * v[i] + step.newest2 * gradient * gradient;
    const float adapted = m[i] * step.unbias1 * fast_reciprocal(fast_sqrt(v[i] * step.unbias2) + p.epsilon);
    const float direction = p.moment2 ? adapted : gradient;
    const float decay = i < decayed ? p.weight_decay : 0;
    stepped[i] = round_stochastically<T>(weights[i] - step.rate * (direction + decay * weights[i]),
                                         random::draw_long(step.key, col + i));
  }
  put<n>(p.weights.at<T>(0, col), [&](int i) { return stepped[i]; });
  if (p.working) put<n>(p.working.at<Bf16>(0, col), [&](int i) { return stepped[i]; });
}

// It comes last, since a store to a line that is still being loaded stalls the other loads.
template <typename T, int n>
HONE_DEVICE void clear_gradients(const OptimizerParameters& p, int64_t col) {
  store_piece(p.gradients.at<T>(0, col), Piece<T, n>{});
}

template <typename T, int n>
HONE_DEVICE void optimizer_step(const OptimizerParameters& p) {
  const OptimizerSchedule step(p);
  for_each_piece<n>(p.extent, [&](int64_t /*row*/, int64_t col) {
    if (step.skipped) return clear_gradients<T, n>(p, col);
    const auto moment1 = load_optional<T, n>(p.moment1, 0, col);
    const auto moment2 = load_optional<T, n>(p.moment2, 0, col);
    float m[n], v[n];
#pragma unroll
    for (int i = 0; i < n; ++i) {
      m[i] = moment1[i];
      v[i] = moment2[i];
    }
    step_weights<T>(p, step, col, m, v);
    const auto bits = [&](int i) { return random::draw_long(step.key, col + i); };
    if (p.moment1)
      put<n>(p.moment1.at<T>(0, col), [&](int i) { return round_stochastically<T>(m[i], bits(i) >> 16); });
    if (p.moment2)
      put<n>(p.moment2.at<T>(0, col),
             [&](int i) { return round_stochastically<T>(v[i], random::mix(bits(i))); });
    clear_gradients<T, n>(p, col);
  });
}
HONE_ROW_KERNELS(optimizer_step, OptimizerParameters, row_threads, 4)

// A thread for each piece, with no loop, and 32 lanes for each block of moments.
template <typename T>
HONE_DEVICE void optimizer_step_8bit(const OptimizerParameters& p) {
  constexpr int n = moment_piece;
  const OptimizerSchedule step(p);
  const int64_t col = grid_thread() * n;
  const bool is_inside = grid_thread() < p.extent.pieces;
  const bool steps = is_inside && !step.skipped;
  float* const scales = p.scales.at<float>(is_inside ? col / moment_code::block : 0);

  float m[n] = {}, v[n] = {};
  float scale1 = moment_code::least_scale, scale2 = moment_code::least_scale;
  if (steps) {
    const auto bytes1 = load_bits<Words2>(p.moment1.at<uint8_t>(0, col));
    const auto bytes2 = load_bits<Words2>(p.moment2.at<uint8_t>(0, col));
#pragma unroll
    for (int i = 0; i < n; ++i) {
      m[i] = moment_code::first_moment((bytes1[i / 4] >> (i % 4 * 8)) & 255, scales[0]);
      v[i] = moment_code::second_moment((bytes2[i / 4] >> (i % 4 * 8)) & 255, scales[1]);
    }
    step_weights<T>(p, step, col, m, v);
  }
#pragma unroll
  for (int i = 0; i < n; ++i) {
    scale1 = max(scale1, __builtin_fabsf(m[i]));
    scale2 = max(scale2, v[i]);
  }
  scale1 = wave_reduce(scale1, Max{}, moment_code::block / n);
  scale2 = wave_reduce(scale2, Max{}, moment_code::block / n);
  if (steps) {
    const auto root = [](float x) { return fast_sqrt(x); };
    Words2 bytes1{}, bytes2{};
#pragma unroll
    for (int i = 0; i < n; ++i) {
      const random::Key bits = random::draw_long(step.key, col + i);
      const uint32_t first = moment_code::first_byte(m[i] * fast_reciprocal(scale1), bits >> 16, root);
      const uint32_t second =
          moment_code::second_byte(v[i] * fast_reciprocal(scale2), random::mix(bits), root);
      bytes1[i / 4] |= first << (i % 4 * 8);
      bytes2[i / 4] |= second << (i % 4 * 8);
    }
    store_bits(p.moment1.at<uint8_t>(0, col), bytes1);
    store_bits(p.moment2.at<uint8_t>(0, col), bytes2);
    if (col % moment_code::block == 0) {
      scales[0] = scale1;
      scales[1] = scale2;
    }
  }
  if (is_inside) clear_gradients<T, n>(p, col);
}
HONE_KERNEL(optimizer_step_8bit_f32, OptimizerParameters, row_threads, 3) { optimizer_step_8bit<float>(p); }
HONE_KERNEL(optimizer_step_8bit_bf16, OptimizerParameters, row_threads, 3) { optimizer_step_8bit<Bf16>(p); }

}  // namespace hone::gpu::HONE_TARGET
