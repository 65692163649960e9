// The FP8 instructions of each card that has them, in its own encoding: see Fp8Unit. sim/fp8.h has a model of
// each.
#pragma once

#include "backend/gpu/kernels/quad.h"

namespace hone::gpu::codes {

using HONE_TARGET::Quad;

#if defined(__HIP__)

// Values in range, rounded to nearest.
HONE_DEVICE uint32_t pack(Quad values) {
  const int low = __builtin_amdgcn_cvt_pk_fp8_f32(values[0], values[1], 0, false);
  return __builtin_amdgcn_cvt_pk_fp8_f32(values[2], values[3], low, true);
}
HONE_DEVICE Quad unpack(uint32_t four) {
  const auto low = __builtin_amdgcn_cvt_pk_f32_fp8(four, false);
  const auto high = __builtin_amdgcn_cvt_pk_f32_fp8(four, true);
  return Quad{low[0], low[1], high[0], high[1]};
}

// d += a b, for 8 codes in each lane: of a depth of 16 on RDNA4, and of 32 on CDNA.
template <int count>
HONE_DEVICE void multiply_16x16(float (&d)[count], const uint32_t* a, const uint32_t* b) {
  using Sums = float __attribute__((ext_vector_type(count)));
  using Codes = int __attribute__((ext_vector_type(2)));
  const Codes x{static_cast<int>(a[0]), static_cast<int>(a[1])};
  const Codes y{static_cast<int>(b[0]), static_cast<int>(b[1])};
  auto z = __builtin_bit_cast(Sums, d);
#if defined(__GFX12__)
  z = __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(x, y, z);
#else
  z = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(__builtin_bit_cast(long, x), __builtin_bit_cast(long, y), z,
                                                 0, 0, 0);
#endif
  __builtin_memcpy(d, &z, sizeof(z));
}

#else

HONE_DEVICE uint32_t pack(Quad values) {
  uint32_t four;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, "
      "%3;"
      "mov.b32 %0, {low, high}; }"
      : "=r"(four)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return four;
}
HONE_DEVICE Quad unpack(uint32_t four) {
  float values[4];
  asm("{ .reg .b16 low, high, a, b, c, d; .reg .b32 ab, cd; mov.b32 {low, high}, %4;"
      "cvt.rn.f16x2.e4m3x2 ab, low; cvt.rn.f16x2.e4m3x2 cd, high; mov.b32 {a, b}, ab; mov.b32 {c, d}, cd;"
      "cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; cvt.f32.f16 %2, c; cvt.f32.f16 %3, d; }"
      : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
      : "r"(four));
  return Quad{values[0], values[1], values[2], values[3]};
}

// d = a b
HONE_DEVICE void mma_m16n8k32(float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%10, %10, %10, %10};"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "f"(0.0F));
}

#endif

}  // namespace hone::gpu::codes
