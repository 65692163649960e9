#include "backend/gpu/kernels/teams.h"

namespace hone::gpu::HONE_TARGET {

HONE_DEVICE float team_mean(const NormShape& shape, float sum) {
  float* scratch = shared<float[reduction_bytes / sizeof(float)]>();
  return block_reduce(sum, Sum{}, scratch, shape.team_threads) / static_cast<float>(shape.width);
}

template <typename T, int n>
HONE_DEVICE void norm(const NormParameters& p) {
  const int group = block_x() * block_teams(p.shape) + team_index(p.shape);
  const Share<T, n> share(p.shape, group);
  auto x = share.hold(p.x);
  if (p.residual) {
    const auto residual = share.hold(p.residual);
    const auto add = [&](int col, Piece<T, n>& piece, const Piece<T, n>& other) {
      piece = make_piece<T, n>([&](int i) { return piece[i] + other[i]; });
      store_piece(share.at(p.sum, col), piece);
    };
    share.each(add, x, residual);
    x.view = p.sum;
  }

  const auto mean_of = [&](auto term) {
    float sum = 0;
    const auto add = [&](int /*col*/, const Piece<T, n>& piece) {
#pragma unroll
      for (int i = 0; i < n; ++i) sum += term(piece[i]);
    };
    share.each(add, x);
    return team_mean(p.shape, sum);
  };
  const float mean = p.centered ? mean_of([](float value) { return value; }) : 0;
  const float scale =
      fast_rsqrt(mean_of([&](float value) { return (value - mean) * (value - mean); }) + p.epsilon);

  const auto finish = [&](int col, const Piece<T, n>& piece) {
    const auto weight = load_piece<n>(p.weight.at<T>(0, col));
    const auto bias = load_optional<T, n>(p.bias, 0, col);
    put<n>(share.at(p.out, col), [&](int i) { return (piece[i] - mean) * scale * weight[i] + bias[i]; });
  };
  share.each(finish, x);
  if (share.leads_team()) {
    *p.stats.at<float>(group, 0) = mean;
    *p.stats.at<float>(group, 1) = scale;
  }
}
HONE_ROW_KERNELS(norm, NormParameters, norm_most_threads(wave_width), 2)

// `sums` is the team's share of d_weight and d_bias, or null. No two threads touch the same one.
template <typename T, int n>
HONE_DEVICE void norm_backward_group(const NormBackwardParameters& p, int group, float* sums) {
  using Elements = const Piece<T, n>&;
  const Share<T, n> share(p.shape, group);
  auto xs = share.hold(p.x);
  auto d_outs = share.hold(p.d_out);
  const float mean = share.is_idle() ? 0 : *p.stats.at<float>(group, 0);
  const float scale = share.is_idle() ? 0 : *p.stats.at<float>(group, 1);
  const auto normal = [&](float x) { return (x - mean) * scale; };

  float shift = 0;
  float stretch = 0;
  const auto measure = [&](int col, Elements x, Elements d_out) {
    const auto weight = load_piece<n>(p.weight.at<T>(0, col));
#pragma unroll
    for (int i = 0; i < n; ++i) {
      shift += d_out[i] * weight[i];
      stretch += d_out[i] * weight[i] * normal(x[i]);
    }
    if (sums == nullptr) return;
    put<n>(sums + col, [&](int i) { return d_out[i] * normal(x[i]); }, true);
    if (p.with_bias) put<n>(sums + p.shape.width + col, [&](int i) { return d_out[i]; }, true);
  };
  share.each(measure, xs, d_outs);
  xs.stay_packed();
  d_outs.stay_packed();
  const auto d_sums = share.hold(p.d_sum);
  shift = p.centered ? team_mean(p.shape, shift) : 0;
  stretch = team_mean(p.shape, stretch);

  const auto finish = [&](int col, Elements x, Elements d_out, Elements d_sum) {
    const auto weight = load_piece<n>(p.weight.at<T>(0, col));
    put<n>(share.at(p.d_x, col),
           [&](int i) { return (d_out[i] * weight[i] - shift - stretch * normal(x[i])) * scale + d_sum[i]; });
  };
  share.each(finish, xs, d_outs, d_sums);
}

template <typename T, int n>
HONE_DEVICE void frozen_norm_backward(const NormBackwardParameters& p) {
  norm_backward_group<T, n>(p, block_x() * block_teams(p.shape) + team_index(p.shape), nullptr);
}
// No block is that large: the bound leaves each thread the 80 registers that it needs.
HONE_ROW_KERNELS(frozen_norm_backward, NormBackwardParameters, norm_most_threads(wave_width) * 3 / 2, 1)

template <typename T, int n>
HONE_DEVICE void norm_backward(const NormBackwardParameters& p) {
  const int count = p.shape.width * (p.with_bias ? 2 : 1);  // of each team's sums
  const int teams = block_teams(p.shape);
  float* partials = p.partials.at<float>(block_x());
  float* sums = partials;
  if (p.sums_in_shared) {
    sums = static_cast<float*>(shared_memory(reduction_bytes + teams * count * 4)) + reduction_bytes / 4;
  }
  for (int i = thread_index(); i < teams * count; i += block_threads()) sums[i] = 0;
  barrier();

  float* team_sums = sums + team_index(p.shape) * count;
  for (int first = block_x() * teams; first < p.shape.groups; first += blocks_x() * teams) {
    norm_backward_group<T, n>(p, first + team_index(p.shape), team_sums);
  }

  if (!p.sums_in_shared) return;
  barrier();
  for (int i = thread_index(); i < count; i += block_threads()) {
    float sum = 0;
    for (int team = 0; team < teams; ++team) sum += sums[team * count + i];
    partials[i] = sum;
  }
}
HONE_ROW_KERNELS(norm_backward, NormBackwardParameters, norm_most_threads(wave_width), 1)

}  // namespace hone::gpu::HONE_TARGET
