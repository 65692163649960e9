// What Hopper's products share: the steps of a tile's depth, from the copy engine to the tensor cores.
#pragma once

#include "backend/gpu/kernels/hopper/warpgroup.h"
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

// Where a matrix starts in its map.
struct Origin {
  int row = 0, head = 0;
};

// A tile's rows of a, or columns of b, from `first` on. It is turned if the depth runs down its matrix.
struct Strip {
  [[nodiscard]] HONE_DEVICE BoxCorner box(int index, int k) const {
    const int side = first + index * loaded_rows;
    return {origin.row + (is_turned ? k : side), origin.head, is_turned ? side : k};
  }

  const TensorMap* map;
  int first;
  bool is_turned;
  Origin origin = {};
};

// Every thread of the cluster makes one. The feeding warp loads each step, and each working warp takes it.
template <DType type, int cols, bool turns_a, bool turns_b>
class ProductSteps {
 public:
  static constexpr int depth = box_bytes / size_of(type);
  static constexpr int boxes = cols / loaded_rows;  // of b
  static constexpr int stages = cols == 256 ? 4 : 6;
  using Sums = float[cols / 2];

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

  static HONE_DEVICE int count_for(int whole_depth) { return (whole_depth + depth - 1) / depth; }

  HONE_DEVICE explicit ProductSteps(int cluster_blocks) : cluster_blocks_(cluster_blocks) {
    if (thread_index() == 0) memory.ring.init(working_warps * cluster_blocks);
    ptx::cluster_barrier();
  }

  // Two blocks that share b each load half of it for both.
  HONE_DEVICE void load(const Strip& a, const Strip& b, int k, bool shares_b) {
    memory.ring.fill(cursor_, sizeof(Stage), [&](int slot, uint64_t& barrier) {
      Stage& stage = memory.stage[slot];
#pragma unroll
      for (int i = 0; i < working_groups; ++i) ptx::load_box(&stage.a[i], a.map, a.box(i, k), barrier);
      const int first = ptx::cluster_rank() * boxes / 2;
#pragma unroll
      for (int i = 0; i < boxes; ++i) {
        if (!shares_b) {
          ptx::load_box(stage.b.at[i], b.map, b.box(i, k), barrier);
        } else if (i < boxes / 2) {
          ptx::load_box_for_pair(stage.b.at[first + i], b.map, b.box(first + i, k), barrier);
        }
      }
    });
  }

  // The other block signals to this one's memory until it is done.
  HONE_DEVICE void finish_loading() {
    for (int i = 0; i < stages; ++i, cursor_.advance()) memory.ring.await_empty(cursor_);
  }

  HONE_DEVICE int take() { return memory.ring.take(cursor_); }
  HONE_DEVICE void release(int slot) {
    if (lane_index() < cluster_blocks_) ptx::mbarrier_arrive_in_block(memory.ring.empty[slot], lane_index());
  }

  HONE_DEVICE void multiply(Sums& sums, int group, int steps, bool adds) {
    int previous = -1;
    ptx::pin(sums);
    ptx::assume(steps > 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int slot = take();
      const Stage& stage = memory.stage[slot];
      ptx::wgmma_fence();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const uint64_t a = stage.a[group].template slice<turns_a>(k);
        const uint64_t b = stage.b.template slice<turns_b>(k);
        if constexpr (type == DType::e4m3) {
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

  // For a warpgroup whose rows are all beyond the result.
  HONE_DEVICE void pass(int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int slot = take();
      wave_barrier();
      release(slot);
    }
  }

  Memory& memory = shared<Memory>();

 private:
  int cluster_blocks_;
  typename Ring<stages>::Cursor cursor_ = {};
};

}  // namespace hone::gpu::HONE_TARGET
