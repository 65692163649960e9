// The matrix product on Hopper, in bf16 or FP8, with LoRA's updates as a few more steps of the depth. The two
// blocks of a cluster have tiles one above the other, and each loads half of b for both.
#pragma once

#include "backend/gpu/kernels/hopper/product_steps.h"
#include "backend/gpu/kernels/pick.h"

namespace hone::gpu::HONE_TARGET {

template <DType type, int cols, bool turns_a, bool turns_b>
class HopperGemm {
 public:
  static HONE_DEVICE void run(const HopperGemmParameters& p, const TensorMap* maps) {
    HopperGemm gemm{p, maps, Steps(p.cluster_blocks)};
    split_roles([&] { gemm.feed(); }, [&](int group) { gemm.work(group); });
  }

  static constexpr bool in_fp8 = type == DType::e4m3;
  using Steps = ProductSteps<type, cols, turns_a, turns_b>;
  using Sums = typename Steps::Sums;
  using Stage = typename Steps::Stage;
  using Update = HopperGemmParameters::Update;

  const HopperGemmParameters& p;
  const TensorMap* maps;
  Steps steps;

 private:
  template <typename Visit>
  HONE_DEVICE void for_each_tile(Visit visit) const {
    const Matrix& out = p.result.out;
    const int rows = hopper_tile_rows * p.cluster_blocks;
    const int count = (out.rows + rows - 1) / rows * ((out.cols + cols - 1) / cols);
#pragma unroll 1
    for (int index = block_x() / p.cluster_blocks; index < count; index += blocks_x() / p.cluster_blocks) {
      const Corner corner = corner_of_tile(index, out.rows, out.cols, rows, cols, 8);
      visit(Corner{corner.top + ptx::cluster_rank() * hopper_tile_rows, corner.left});
    }
  }

  // Calls visit(its number, update, k) for each step of the updates that reach a tile.
  template <typename Visit>
  HONE_DEVICE void for_each_update_step(Corner tile, Visit visit) const {
#pragma unroll 1
    for (int i = 0; i < p.update_count; ++i) {
      const Update update = pick(p.updates, i);
      if (update.first_col >= tile.left + cols || update.first_col + update.cols <= tile.left) continue;
#pragma unroll 1
      for (int k = 0; k < update.depth; k += box_cols) visit(i, update, k);
    }
  }

  HONE_DEVICE void feed() {
    const bool shares_b = p.cluster_blocks > 1;
    for_each_tile([&](Corner tile) HONE_INLINE {
#pragma unroll 1
      for (int k = 0; k < p.depth; k += Steps::depth)
        steps.load({maps + 1, tile.top, turns_a}, {maps + 2, tile.left, turns_b}, k, shares_b);
      for_each_update_step(tile, [&](int i, Update update, int k) HONE_INLINE {
        steps.load({maps + 3 + 2 * i, tile.top, false},
                   {maps + 4 + 2 * i, tile.left - update.first_col, p.turns_update_b}, k, shares_b);
      });
    });
    steps.finish_loading();
  }

  // In FP8 the tensor cores cut each term to 14 bits of the sum so far. So after each stretch, the bulk of
  // the sums moves to other registers, in bf16 since there is room for no more, and they keep the exact
  // remainder.
  HONE_DEVICE void multiply_in_stretches(Sums& sums, int group, int count) {
    constexpr int stretch = 16;
    uint32_t bulk[cols / 4] = {};
#pragma unroll 1
    for (int done = 0;; done += stretch) {
      steps.multiply(sums, group, min(stretch, count - done), done > 0);
      if (done > 0) add_bulk(sums, bulk, 1);
      if (done + stretch >= count) return;
      pack_pairs(bulk, sums);
      add_bulk(sums, bulk, -1);
    }
  }
  static HONE_DEVICE void add_bulk(Sums& sums, const uint32_t (&bulk)[cols / 4], float sign) {
#pragma unroll
    for (int i = 0; i < cols / 2; ++i)
      sums[i] += sign * (i % 2 == 0 ? low_bf16(bulk[i / 2]) : high_bf16(bulk[i / 2]));
  }

  template <bool is_b_turned>
  HONE_DEVICE void add_update(Sums& sums, const Stage& stage, int group, int depth) {
    ptx::pin(sums);
    ptx::assume(depth > 0);
#pragma unroll 1
    for (int k = 0; k < 4 && 16 * k < depth; ++k) {
      ptx::wgmma_fence();
      ptx::wgmma_bf16<false, is_b_turned>(sums, stage.a[group].template slice<false>(k),
                                          stage.b.template slice<is_b_turned>(k), true);
      ptx::wgmma_commit();
    }
    ptx::wgmma_wait<0>();
    ptx::pin(sums);
  }

  // The sums of a tile, times `scale`.
  HONE_DEVICE void find_product(Sums& sums, int group, Corner tile, float scale) {
    const int count = Steps::count_for(p.depth);
    if constexpr (in_fp8) {
      const auto row_scale = [&](int which) {
        return p.a_scales[min(tile.top + warp_top() + row_in_warp(which), p.result.out.rows - 1)];
      };
      const float upper = row_scale(0), lower = row_scale(1);
      const ColumnValues<cols> scales(p.b_scales, tile.left, p.result.out.cols);
      multiply_in_stretches(sums, group, count);
      scale_rows(sums, scale * upper, scale * lower);
      scales.apply(sums, [](float& sum, float value) { sum *= value; });
    } else {
      steps.multiply(sums, group, count, false);
      if (scale != 1) scale_rows(sums, scale, scale);
    }
  }

  HONE_DEVICE void work(int group) {
    Writer writer(steps.memory.results);
    const Result& result = p.result;
    for_each_tile([&](Corner tile) HONE_INLINE {
      Sums sums;
      find_product(sums, group, tile, p.scale_over_updates);
      for_each_update_step(tile, [&](int /*i*/, Update update, int k) HONE_INLINE {
        const int slot = steps.take();
        if (p.turns_update_b) {
          add_update<true>(sums, steps.memory.stage[slot], group, update.depth - k);
        } else {
          add_update<false>(sums, steps.memory.stage[slot], group, update.depth - k);
        }
        steps.release(slot);
      });
      if (p.update_scale != 1) scale_rows(sums, p.update_scale, p.update_scale);
      if (result.bias) {
        ColumnValues<cols>(result.bias.at<Bf16>(0), tile.left, result.out.cols)
            .apply(sums, [](float& sum, float bias) { sum += bias; });
      }
      writer.write(sums, result, maps, {tile.top + warp_top(), 0, tile.left}, result.out.cols);
    });
  }
};

}  // namespace hone::gpu::HONE_TARGET

#define HONE_HOPPER_GEMM(name, type, cols, turns_a, turns_b)             \
  using Kernel_##name = HopperGemm<DType::type, cols, turns_a, turns_b>; \
  HONE_HOPPER_KERNEL(name, HopperGemmParameters, hopper_threads, Kernel_##name)
