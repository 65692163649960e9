#include "backend/gpu/kernels/pieces.h"
#include "base/mxfp4.h"

namespace hone::gpu::HONE_TARGET {

// The codes of n elements from `first` on, as they lie in memory, with a lone one in the high nibble.
template <int n>
HONE_DEVICE uint32_t load_codes(const uint8_t* codes, uint64_t first) {
  if constexpr (n == 8) return load_bits<uint32_t>(codes + first / 2);
  if constexpr (n == 4) return load_bits<uint16_t>(codes + first / 2);
  return uint32_t{codes[first / 2]} << (first % 2 * 4);
}

template <typename T, int n>
HONE_DEVICE void dequantize(const DequantizeParameters& p) {
  auto& values = shared<float[16]>();
  if (thread_index() < 16)
    values[thread_index()] = reinterpret_cast<const nf4::Header*>(p.packed)->values[thread_index()];
  barrier();
  for_each_piece<n>(p.extent, [&](int64_t /*row*/, int64_t col) {
    const uint32_t codes = load_codes<n>(p.packed + nf4::Layout::codes, col);
    const float scale = p.layout.scale_of(p.packed, static_cast<uint64_t>(col) / nf4::block);
    put<n>(p.out.at<T>(0, col), [&](int i) { return values[(codes >> (4 * (i ^ 1))) & 15] * scale; });
  });
}
HONE_ROW_KERNELS(dequantize, DequantizeParameters, row_threads, 8)

// The least is a denormal number.
HONE_DEVICE float mxfp4_scale(uint32_t byte) { return bit_cast<float>(max(byte << 23, 1U << 22)); }

template <typename T, int n>
HONE_DEVICE void dequantize_mxfp4(const Mxfp4Parameters& p) {
  constexpr int batch = 4;  // pieces in flight
  auto& values = shared<float[16]>();
  if (thread_index() < 16) values[thread_index()] = mxfp4::value_of(thread_index());
  barrier();
  const int64_t step = grid_threads() * n, end = p.extent.first + p.extent.pieces * n;
#pragma unroll 1
  for (int64_t first = p.extent.first + grid_thread() * n; first < end; first += batch * step) {
    uint32_t codes[batch], scales[batch];
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      const uint64_t col = first + b * step < end ? first + b * step : first;
      codes[b] = n > 1 ? load_codes<n>(p.codes, col) : p.codes[col / 2] >> (col % 2 * 4);
      scales[b] = p.scales[col / mxfp4::block];
    }
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      if (first + b * step >= end) continue;
      put<n>(p.out.at<T>(0, first + b * step),
             [&](int i) { return values[(codes[b] >> (4 * i)) & 15] * mxfp4_scale(scales[b]); });
    }
  }
}
HONE_ROW_KERNELS(dequantize_mxfp4, Mxfp4Parameters, row_threads, 6)

}  // namespace hone::gpu::HONE_TARGET
