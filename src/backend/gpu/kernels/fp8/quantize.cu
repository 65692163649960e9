#include "backend/gpu/kernels/fp8/codes.h"
#include "backend/gpu/kernels/fp8/parameters.h"
#include "backend/gpu/kernels/teams.h"
#include "backend/gpu/target.h"
#include "base/fp8.h"

namespace hone::gpu::HONE_TARGET {

template <int n>
HONE_DEVICE void quantize(const QuantizeParameters& p) {
  const int row = block_x() * block_teams(p.shape) + team_index(p.shape);
  const Share<Bf16, n, quantize_held_pieces> share(p.shape, row);
  const auto x = share.hold(p.x);
  uint32_t most = 0;  // the largest magnitude is in its top 15 bits
  const auto measure = [&](int /*col*/, const Piece<Bf16, n>& piece) {
#pragma unroll
    for (const uint32_t pair : piece.words) most = max(most, max(pair << 17, pair << 1));
  };
  share.each(measure, x);
  const float scale = fp8::scale_for(
      block_reduce(most >> 17 << 16, Max{}, shared<uint32_t[reduction_bytes / 4]>(), p.shape.team_threads));

  const float factor = fp8::inverse_of(scale) * p.to_card;
  const auto narrow = [&](int col, const Piece<Bf16, n>& piece) {
    if constexpr (n == 1) {
      *p.codes.at<uint8_t>(row, col) = static_cast<uint8_t>(codes::pack(Quad{piece[0] * factor}));
    } else {
      const auto four = [&](int i) {
        return codes::pack(Quad{piece[i], piece[i + 1], piece[i + 2], piece[i + 3]} * factor);
      };
      store_bits(p.codes.at<uint8_t>(row, col), Words2{four(0), four(4)});
    }
  };
  share.each(narrow, x);
  if (!share.leads_team()) return;
  p.scales[row] = scale;
  for (int col = p.shape.width; col % fp8::row_step != 0; ++col) *p.codes.at<uint8_t>(row, col) = 0;
}
HONE_KERNEL(quantize_bf16, QuantizeParameters, norm_most_threads(wave_width), 2) {
  quantize<piece_bytes / 2>(p);
}
HONE_KERNEL(quantize_bf16_narrow, QuantizeParameters, norm_most_threads(wave_width), 2) { quantize<1>(p); }

// Each block finds the largest scale for itself, and spreads it over a share of the new ones.
HONE_KERNEL(transpose_scales, TransposeParameters, most_block_threads, 1) {
  uint32_t most = 0;
#pragma unroll 8
  for (int row = thread_index(); row < p.rows; row += most_block_threads)
    most = max(most, fp8::magnitude_of(p.x_scales[row]));
  most = block_reduce(most, Max{}, shared<uint32_t[reduction_bytes / 4]>());
  if (grid_thread() < p.cols) p.out_scales[grid_thread()] = bit_cast<float>(most);
}

HONE_KERNEL(transpose_codes, TransposeParameters, row_threads, 3) {
  // A wave reads runs of 64 bytes, and writes runs of at least that.
  const int thread = thread_index();
  const int left = (block_x() * turned_patches + thread / 128 * 8 + thread % 8) * turned_cols;
  const int top = (block_y() * turned_patches + thread % 128 / 8) * turned_rows;
  if (top >= p.rows || left >= p.cols) return;

  Words2 patch[turned_rows];
#pragma unroll
  for (int i = 0; i < turned_rows; ++i)
    patch[i] = load_bits<Words2>(p.x.at<uint8_t>(min(top + i, p.rows - 1), left));
  const float inverse = fp8::inverse_of(p.out_scales[0]);
  Words4 turned[turned_cols];
#pragma unroll
  for (int i = 0; i < turned_rows; i += 4) {
    float factors[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) factors[j] = top + i + j < p.rows ? p.x_scales[top + i + j] * inverse : 0;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Quad square[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) square[j] = codes::unpack(patch[i + j][half]) * factors[j];
#pragma unroll
      for (int j = 0; j < 4; ++j)
        turned[4 * half + j][i / 4] =
            codes::pack(Quad{square[0][j], square[1][j], square[2][j], square[3][j]});
    }
  }
#pragma unroll
  for (int j = 0; j < turned_cols; ++j) {
    if (left + j < p.cols) store_bits(p.out.at<uint8_t>(left + j, top), turned[j]);
  }
}

}  // namespace hone::gpu::HONE_TARGET
