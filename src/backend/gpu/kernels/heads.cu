// What is done to the heads of q, k and v before attention.
#include "backend/gpu/kernels/pairs.h"
#include "graph/place.h"

namespace hone::gpu::HONE_TARGET {

// A thread has n pairs of each of its heads.
template <typename T, int n, bool neighbours>
HONE_DEVICE void turn_heads(const RopeParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t token, int64_t col) {
    const int pair = static_cast<unsigned>(col) % p.half;
    const int first_head = static_cast<unsigned>(col) / p.half * rope_heads;
    const int width = p.still + 2 * p.half, apart = neighbours ? n : p.half;
    const auto address_of = [&](int head) {
      return (head < p.q_heads ? p.q.at<T>(token, width * head)
                               : p.k.at<T>(token, width * (head - p.q_heads))) +
             (p.still + (neighbours ? 2 * pair : pair));
    };
    const int position = reinterpret_cast<const Place*>(p.places.at<int>(token))->position;
    TwoPieces<T, n> heads[rope_heads];
#pragma unroll
    for (int h = 0; h < rope_heads; ++h)
      heads[h] = load_two<n>(address_of(min(first_head + h, p.heads - 1)), apart);
    const auto cos = load_piece<n>(p.table.at<float>(position, pair));
    const auto sin = load_piece<n>(p.table.at<float>(position, p.half + pair));
#pragma unroll
    for (int h = 0; h < rope_heads; ++h) {
      if (first_head + h >= p.heads) continue;
      const auto turned = [&](int i) {
        constexpr int second = neighbours ? 1 : n;  // the bit of i that tells a pair's two apart
        const int angle = neighbours ? i / 2 : i % n;
        const float along = heads[h][i] * cos[angle],
                    across = heads[h][i ^ second] * (sin[angle] * p.direction);
        return (i & second) != 0 ? along + across : along - across;
      };
      put_two<n>(address_of(first_head + h), turned, apart);
    }
  });
}

template <typename T, int n>
HONE_DEVICE void rope(const RopeParameters& p) {
  p.neighbours ? turn_heads<T, n, true>(p) : turn_heads<T, n, false>(p);
}
HONE_ROW_KERNELS(rope, RopeParameters, row_threads, 3)

// Copies a piece of the shared channels to the end of every key, or sums it from there.
template <typename T, int n>
HONE_DEVICE void share_among_keys(const LatentParameters& p, int64_t token, int channel) {
  T *const one = p.shared.at<T>(token, channel), *const ends = p.k.at<T>(token, p.own + channel);
  if (!p.backward) {
    const auto piece = load_piece<n>(one);
    for (int head = 0; head < p.heads; ++head) store_piece(ends + head * p.key_width, piece);
    return;
  }
  float sums[n] = {};
#pragma unroll 4
  for (int head = 0; head < p.heads; ++head) {
    const auto piece = load_piece<n>(ends + head * p.key_width);
#pragma unroll
    for (int i = 0; i < n; ++i) sums[i] += piece[i];
  }
  put<n>(one, [&](int i) { return sums[i]; });
}

template <typename T, int n>
HONE_DEVICE void split_latent(const LatentParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t token, int64_t col) {
    const int width = p.own + p.value_width, head = min<int>(static_cast<unsigned>(col) / width, p.heads);
    const int channel = static_cast<int>(col) - head * width;
    if (head == p.heads) return share_among_keys<T, n>(p, token, channel);
    T* const whole = p.both.at<T>(token, col);
    T* const part = channel < p.own ? p.k.at<T>(token, head * p.key_width + channel)
                                    : p.v.at<T>(token, head * p.value_width + channel - p.own);
    store_piece(p.backward ? whole : part, load_piece<n>(p.backward ? part : whole));
  });
}
HONE_ROW_KERNELS(split_latent, LatentParameters, row_threads, 4)

}  // namespace hone::gpu::HONE_TARGET
