// The matrix product on Hopper, in bf16 or FP8, with LoRA's updates as a few more steps of the depth. The two
// blocks of a cluster have tiles one above the other, and each loads half of b for both.
#pragma once

#include "backend/gpu/kernels/hopper/warpgroup.h"
#include "backend/gpu/kernels/pick.h"
#include "backend/gpu/kernels/tile_order.h"

namespace hone::gpu::HONE_TARGET {

// A value for each column of a tile, spread over a warp so that it takes few registers while it is on its
// way.
template <int cols>
class ColumnValues {
 public:
  template <typename T>
  HONE_DEVICE ColumnValues(const T* values, int left, int end) {
#pragma unroll
    for (int i = 0; i < cols / wave_width; ++i) {
      const int col = left + i / 2 * 64 + lane_index() * 2 + i % 2;
      held_[i] = col < end ? load(values + col) : 0;
    }
  }

  // Calls change(sum, its column's value).
  template <typename Change>
  HONE_DEVICE void apply(float (&sums)[cols / 2], Change change) const {
#pragma unroll
    for (int i = 0; i < cols / 2; ++i) {
      if (i / 2 % 2 == 1) continue;
      const float value = shuffle(held_[i / 32 * 2 + i % 2], i % 32 / 4 * 4 + lane_index() % 4);
      change(sums[i], value);
      change(sums[i + 2], value);
    }
  }

 private:
  float held_[cols / wave_width];
};

template <DType type, int cols, bool turns_a, bool turns_b>
class HopperGemm {
 public:
  static HONE_DEVICE void run(const HopperGemmParameters& p, const TensorMap* maps) {
    Memory& memory = shared<Memory>();
    if (thread_index() == 0) memory.ring.init(working_warps * p.cluster_blocks);
    ptx::cluster_barrier();
    HopperGemm gemm{p, maps, memory};
    split_roles([&] { gemm.feed(); }, [&](int group) { gemm.work(group); });
  }

  static constexpr bool in_fp8 = type == DType::e4m3;
  static constexpr int step_depth = box_bytes / size_of(type);
  static constexpr int boxes = cols / loaded_rows;  // of b
  static constexpr int stages = cols == 256 ? 4 : 6;
  using Sums = float[cols / 2];
  using Update = HopperGemmParameters::Update;

  struct Stage {
    Panels<loaded_rows, 1> a[working_groups];
    Panels<loaded_rows, boxes> b;
  };
  struct Memory {
    Stage stage[stages];
    Writer::Memory results;
    Ring<stages> ring;
  };
  static_assert(sizeof(Memory) <= hopper_shared_bytes);

  const HopperGemmParameters& p;
  const TensorMap* maps;
  Memory& memory;
  typename Ring<stages>::Cursor cursor = {};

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

  HONE_DEVICE void load_step(const TensorMap* factors, Corner tile, int k, bool is_a_turned,
                             bool is_b_turned) {
    const auto corner = [&](int side, bool is_turned) {
      return is_turned ? BoxCorner{k, 0, side} : BoxCorner{side, 0, k};
    };
    memory.ring.fill(cursor, sizeof(Stage), [&](int slot, uint64_t& barrier) {
      Stage& stage = memory.stage[slot];
#pragma unroll
      for (int i = 0; i < working_groups; ++i)
        ptx::load_box(&stage.a[i], factors, corner(tile.top + i * loaded_rows, is_a_turned), barrier);
      const int first = ptx::cluster_rank() * boxes / 2;
#pragma unroll
      for (int i = 0; i < boxes; ++i) {
        const BoxCorner at = corner(tile.left + (first + i) * loaded_rows, is_b_turned);
        if (p.cluster_blocks == 1) {
          ptx::load_box(stage.b.at[i], factors + 1, at, barrier);
        } else if (i < boxes / 2) {
          ptx::load_box_for_pair(stage.b.at[first + i], factors + 1, at, barrier);
        }
      }
    });
  }

  HONE_DEVICE void feed() {
    for_each_tile([&](Corner tile) HONE_INLINE {
#pragma unroll 1
      for (int k = 0; k < p.depth; k += step_depth) load_step(maps + 1, tile, k, turns_a, turns_b);
      for_each_update_step(tile, [&](int i, Update update, int k) HONE_INLINE {
        load_step(maps + 3 + 2 * i, {tile.top, tile.left - update.first_col}, k, false, p.turns_update_b);
      });
    });
    // The other block signals to this one's memory until it is done.
    for (int i = 0; i < stages; ++i, cursor.advance()) memory.ring.await_empty(cursor);
  }

  HONE_DEVICE void release(int slot) {
    if (lane_index() < p.cluster_blocks) ptx::mbarrier_arrive_in_block(memory.ring.empty[slot], lane_index());
  }

  HONE_DEVICE void multiply(Sums& sums, int group, int steps, bool adds) {
    int previous = -1;
    ptx::pin(sums);
    ptx::assume(steps > 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int slot = memory.ring.take(cursor);
      const Stage& stage = memory.stage[slot];
      ptx::wgmma_fence();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const uint64_t a = stage.a[group].template slice<turns_a>(k);
        const uint64_t b = stage.b.template slice<turns_b>(k);
        if constexpr (in_fp8) {
          ptx::wgmma_e4m3(sums, a, b, adds || step > 0 || k > 0);
        } else {
          ptx::wgmma_bf16<turns_a, turns_b>(sums, a, b, adds || step > 0 || k > 0);
        }
      }
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
      if (previous >= 0) release(previous);
      previous = slot;
    }
    ptx::wgmma_wait<0>();
    ptx::pin(sums);
    release(previous);
  }

  // In FP8 the tensor cores cut each term to 14 bits of the sum so far. So after each stretch, the bulk of
  // the sums moves to other registers, in bf16 since there is room for no more, and they keep the exact
  // remainder.
  HONE_DEVICE void multiply_in_stretches(Sums& sums, int group, int steps) {
    constexpr int stretch = 16;
    uint32_t bulk[cols / 4] = {};
#pragma unroll 1
    for (int done = 0;; done += stretch) {
      multiply(sums, group, min(stretch, steps - done), done > 0);
      if (done > 0) add_bulk(sums, bulk, 1);
      if (done + stretch >= steps) return;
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
    const int steps = (p.depth + step_depth - 1) / step_depth;
    if constexpr (in_fp8) {
      const auto row_scale = [&](int which) {
        return p.a_scales[min(tile.top + warp_top() + row_in_warp(which), p.result.out.rows - 1)];
      };
      const float upper = row_scale(0), lower = row_scale(1);
      const ColumnValues<cols> scales(p.b_scales, tile.left, p.result.out.cols);
      multiply_in_stretches(sums, group, steps);
      scale_rows(sums, scale * upper, scale * lower);
      scales.apply(sums, [](float& sum, float value) { sum *= value; });
    } else {
      multiply(sums, group, steps, false);
      if (scale != 1) scale_rows(sums, scale, scale);
    }
  }

  HONE_DEVICE void work(int group) {
    Writer writer(memory.results);
    const Result& result = p.result;
    for_each_tile([&](Corner tile) HONE_INLINE {
      Sums sums;
      find_product(sums, group, tile, p.scale_over_updates);
      for_each_update_step(tile, [&](int /*i*/, Update update, int k) HONE_INLINE {
        const int slot = memory.ring.take(cursor);
        if (p.turns_update_b) {
          add_update<true>(sums, memory.stage[slot], group, update.depth - k);
        } else {
          add_update<false>(sums, memory.stage[slot], group, update.depth - k);
        }
        release(slot);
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
