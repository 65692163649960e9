// The portable product in FP8. With the depth along the rows of both factors, two codes move exactly as one
// bf16 does, so only the instruction at the end differs.
#include "backend/gpu/kernels/fp8/codes.h"
#include "backend/gpu/kernels/gemm.h"

namespace hone::gpu::HONE_TARGET {

struct Fp8MatrixUnit : MatrixUnit {
#if defined(HONE_FAMILY_MMA)
  // The instruction's own sums are narrower than f32, so it is given none to add to.
  static HONE_DEVICE void multiply_add(Sums& sums, Left left, Right right) {
#pragma unroll
    for (int half = 0; half < 4; half += 2) {
      float product[4];
      codes::mma_m16n8k32(product, {left[0], left[1], left[2], left[3]}, {right[half], right[half + 1]});
#pragma unroll
      for (int i = 0; i < 4; ++i) sums.at[i / 2][half + i % 2] += product[i];
    }
  }
#else
  static HONE_DEVICE void multiply_add(Sums& sums, const Left& left, const Right& right) {
#pragma unroll
    for (int i = 0; i < run / 2; i += 2) codes::multiply_16x16(sums.at[0], &right.pairs[i], &left.pairs[i]);
  }
#endif
};

template <GemmSize size>
constexpr GemmTile fp8_tile = gemm_tile(MatrixUnit::family, DType::e4m3, size);

#define HONE_FP8_GEMM(size)                                                                         \
  HONE_KERNEL(gemm_##size##_nt_e4m3, GemmParameters, fp8_tile<GemmSize::size>.waves() * wave_width, \
              fp8_tile<GemmSize::size>.blocks) {                                                    \
    Gemm<Bf16, fp8_tile<GemmSize::size>, Depth::across, Depth::across, Fp8MatrixUnit>::run(p);      \
  }

HONE_FP8_GEMM(large)
HONE_FP8_GEMM(small)

}  // namespace hone::gpu::HONE_TARGET
