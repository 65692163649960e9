// Moving pixels and taps.
#include "backend/gpu/kernels/picture_parameters.h"
#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

template <typename T, int n>
HONE_DEVICE void patches(const PatchesParameters& p) {
  constexpr int batch = 3;  // pieces in flight
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const int pixel = p.first + static_cast<int>(row), taps = p.form.taps();
#pragma unroll 1
    for (int first = 0; first < taps; first += batch) {
      Piece<T, n> pieces[batch] = {};
#pragma unroll
      for (int b = 0; b < batch; ++b) {
        const int other =
            p.backwards ? p.form.destination(pixel, first + b) : p.form.source(pixel, first + b);
        if (other >= 0) pieces[b] = load_piece<n>(p.x.at<T>(other, col));
      }
#pragma unroll
      for (int b = 0; b < batch; ++b) {
        if (first + b < taps) store_piece(p.out.at<T>(row, (first + b) * p.channels + col), pieces[b]);
      }
    }
  });
}
HONE_ROW_KERNELS(patches, PatchesParameters, row_threads, 4)

template <typename T>
HONE_DEVICE void sort_taps(const SortTapsParameters& p) {
  for_each_piece<1>(p.extent, [&](int64_t output, int64_t input) {
    T* const weight = p.weight.at<T>(output, input * p.taps);
#pragma unroll 1
    for (int tap = 0; tap < p.taps; ++tap) {
      const int64_t at = output * p.output_step + tap * p.tap_step + input;
      if (p.goes_back) {
        store(weight + tap, load(weight + tap) + static_cast<const float*>(p.sorted)[at]);
      } else {
        static_cast<T*>(p.sorted)[at] = weight[tap];
      }
    }
  });
}
HONE_KERNEL(sort_taps_f32_narrow, SortTapsParameters, row_threads, 4) { sort_taps<float>(p); }
HONE_KERNEL(sort_taps_bf16_narrow, SortTapsParameters, row_threads, 4) { sort_taps<Bf16>(p); }

template <typename T, int n>
HONE_DEVICE void upsample(const UpsampleParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t pixel, int64_t col) {
    const int top = pixel_when_doubled(p.frames, static_cast<int>(pixel));
    const auto corner = [&](int i) { return p.large.at<T>(top + i / 2 * 2 * p.frames.width + i % 2, col); };
    if (p.backwards) {
      const Piece<T, n> all[] = {load_piece<n>(corner(0)), load_piece<n>(corner(1)), load_piece<n>(corner(2)),
                                 load_piece<n>(corner(3))};
      put<n>(p.small.at<T>(pixel, col), [&](int i) { return all[0][i] + all[1][i] + all[2][i] + all[3][i]; });
    } else {
      const auto piece = load_piece<n>(p.small.at<T>(pixel, col));
#pragma unroll
      for (int i = 0; i < 4; ++i) store_piece(corner(i), piece);
    }
  });
}
HONE_ROW_KERNELS(upsample, UpsampleParameters, row_threads, 4)

HONE_KERNEL(softmax, SoftmaxParameters, row_threads, 4) {
  float* const scratch = shared<float[reduction_bytes / sizeof(float)]>();
  const float* const x = p.x.at<float>(block_x());
  float most = -infinity, sum = 0;
  scan_row<1>(x, p.cols, thread_index(), row_threads, [&](const auto& one) { most = max(most, one[0]); });
  most = block_reduce(most, Max{}, scratch);
  scan_row<1>(x, p.cols, thread_index(), row_threads,
              [&](const auto& one) { sum += fast_exp(one[0] - most); });
  const float scale = fast_reciprocal(block_reduce(sum, Sum{}, scratch));
  for (int col = thread_index(); col < p.cols; col += row_threads)
    put<1>(p.out, block_x(), col, [&](int) { return fast_exp(x[col] - most) * scale; });
}

}  // namespace hone::gpu::HONE_TARGET
