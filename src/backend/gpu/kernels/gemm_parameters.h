// What the kernels of the matrix product and the host agree on.
#pragma once

#include <algorithm>

#include "backend/gpu/kernels/matrix.h"
#include "backend/gpu/target.h"

namespace hone::gpu {

// Block (x, y) computes tile x of the result, over part y of the depth. Each part goes below the one before.
struct GemmParameters {
  Matrix a, b;  // as they are stored
  Result result;
  int depth;
  int part_depth;                    // whole tiles
  const float *a_scales, *b_scales;  // in FP8, where each element of a factor is a pair of codes
  unsigned first_block = 0;          // added to x
};

// A block's share of the product.
struct GemmTile {
  int rows, cols, depth;  // in FP8, the depth counts pairs
  int waves_down, waves_across;
  int stages;
  Layout layout;
  int blocks;               // that should fit on a multiprocessor together
  bool looks_ahead = true;  // a wave loads its next operands early, which takes twice the registers

  [[nodiscard]] constexpr int waves() const { return waves_down * waves_across; }
  [[nodiscard]] constexpr int shared_bytes(DType type) const {
    const int padded_rows = std::max(rows, depth) + std::max(cols, depth);
    const int stage = (rows + cols) * depth * (type == DType::f32 ? 4 : 2) + padded_rows * padding_of(layout);
    return std::max(stages * stage, result_shared_bytes(waves(), cols / waves_across));
  }
};

enum class GemmSize {
  large,
  small,
  slim,     // for a result of one fragment's height or width: LoRA's, or a decoded token's. bf16 alone.
  shallow,  // for a depth of one step, where the time goes to the result. Likewise.
  broad,    // Hopper's own (hopper/gemm.h), of 128 by 256
  square,   // and of 128 by 128
};

// Those for NVIDIA's tensor cores are the fastest on an H200 that fit in 99 KiB. The others are only chosen
// to fit, with no register spilt: AMD's cards give a block 64 KiB, and sm_60 gives 48.
constexpr GemmTile gemm_tile(Family family, DType type, GemmSize size) {
  using enum Layout;
  const auto index = static_cast<int>(size);
  constexpr GemmTile mma_f32[] = {{64, 64, 16, 2, 2, 2, padded, 3}, {32, 32, 16, 2, 2, 2, padded, 4}};
  constexpr GemmTile f32[] = {{128, 64, 16, 4, 1, 2, padded, 2, false},
                              {32, 64, 16, 2, 2, 2, padded, 4, false}};
  constexpr GemmTile plain[] = {{128, 64, 32, 4, 1, 2, padded, 2, false},
                                {64, 64, 32, 2, 2, 2, padded, 4, false},
                                {16, 16, 128, 1, 1, 2, padded, 8, false},
                                {64, 64, 32, 4, 1, 1, padded, 4, false}};
  constexpr GemmTile mma[] = {{128, 128, 64, 2, 2, 3, swizzled, 2},
                              {64, 64, 64, 2, 2, 3, swizzled, 4},
                              {16, 16, 256, 1, 1, 4, swizzled, 3},
                              {64, 64, 32, 4, 1, 1, swizzled, 5}};
  // RDNA3's operands take twice the registers, so its waves have smaller patches.
  constexpr GemmTile wmma[] = {{128, 128, 32, 2, 4, 2, padded, 2},
                               {64, 64, 32, 2, 2, 2, padded, 4},
                               {16, 16, 128, 1, 1, 2, padded, 8},
                               {64, 64, 32, 4, 1, 1, padded, 4}};
  // A CDNA multiprocessor has no more than those 64 KiB, so two blocks fit only without padding.
  constexpr GemmTile mfma[] = {{128, 128, 32, 2, 2, 2, swizzled, 2},
                               {64, 64, 32, 2, 2, 2, swizzled, 4},
                               {16, 16, 128, 1, 1, 2, swizzled, 4},
                               {64, 64, 32, 4, 1, 1, swizzled, 4}};
  if (type == DType::f32) return family == Family::mma ? mma_f32[index] : f32[index];
  constexpr GemmTile mma_e4m3[] = {{128, 128, 64, 2, 4, 3, swizzled, 1, false},
                                   {64, 64, 64, 2, 2, 3, swizzled, 4, false}};
  if (type == DType::e4m3 && family == Family::mma) return mma_e4m3[index];
  switch (family) {
    case Family::plain: return plain[index];
    case Family::mma: return mma[index];
    case Family::wmma:
    case Family::wmma12: return wmma[index];
    case Family::mfma: return mfma[index];
  }
  return {};
}

}  // namespace hone::gpu
