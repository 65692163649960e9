// Both gradients of LoRA's up-projections, from one pass over the gradient of their results.
#include "backend/gpu/kernels/fragment.h"
#include "backend/gpu/kernels/low_rank_parameters.h"
#include "backend/gpu/kernels/pick.h"

namespace hone::gpu::HONE_TARGET {
namespace low_rank {

using Unit = MatrixUnit;
using Module = LowRankParameters::Module;
constexpr int strip = low_rank_strip(Unit::family);
constexpr int threads = low_rank_waves * wave_width;
constexpr int wave_cols = strip / low_rank_waves;

template <int rows, int cols>
using Part = Tile<Bf16, rows, cols, Layout::swizzled>;

struct Feed {
  struct Stage {
    Part<low_rank_step, strip> d_y;
    Part<low_rank_step, fragment_side> low;
  };

  HONE_DEVICE void start(Stage& stage, int step) {
    d_y_copy.start(stage.d_y, module.d_y, top + step * low_rank_step, left);
    low_copy.start(stage.low, module.low, top + step * low_rank_step, first_rank);
  }
  HONE_DEVICE void land(Stage& stage) {
    d_y_copy.land(stage.d_y);
    low_copy.land(stage.low);
  }

  const Module& module;
  int top, left, first_rank;
  Unit::Copy<decltype(Stage::d_y), threads> d_y_copy = {};
  Unit::Copy<decltype(Stage::low), threads> low_copy = {};
};

struct Memory {
  Feed::Stage ring[low_rank_stages];
  Part<strip, fragment_side> up;
};
static_assert(sizeof(Memory) == low_rank_shared_bytes(Unit::family));

// A wave's rows of d_y, or of its transpose, as a left operand.
template <Depth way>
struct Lines {
  static constexpr bool is_in_registers = false;
  [[nodiscard]] HONE_DEVICE Unit::Left left(int i, int k) const {
    return Unit::left<way>(tile, first + i * fragment_side, k);
  }

  Part<low_rank_step, strip>& tile;
  int first;
};

// Into a dense matrix of `rows` by `rank`.
template <typename Sums>
HONE_DEVICE void put_part(float* part, int rows, int rank, int top, int left, Sums& sums) {
#pragma unroll
  for (int i = 0; i < Sums::lane_rows; ++i) {
#pragma unroll
    for (int j = 0; j < Sums::lane_cols; j += 2) {
      const int row = top + Sums::row(i), col = left + Sums::col(j);
      const Words2 pair{bit_cast<uint32_t>(sums.at(i, j)), bit_cast<uint32_t>(sums.at(i, j + 1))};
      if (row < rows && col < rank) store_bits(part + row * rank + col, pair);
    }
  }
}

HONE_DEVICE void find_gradients(const LowRankParameters& p) {
  int begun = 0;
#pragma unroll
  for (const Module& each : p.modules) begun += block_x() >= each.first_strip ? 1 : 0;
  Module module = pick(p.modules, begun - 1);
  module.d_y.aligned = module.low.aligned = module.up.aligned = true;
  const int index = block_x() - module.first_strip;
  const int rows = module.d_y.rows, cols = module.d_y.cols, rank = module.low.cols;
  Feed feed{module, block_y() * p.part_rows, index * strip, block_z() * fragment_side};
  const int steps = (min(p.part_rows, rows - feed.top) + low_rank_step - 1) / low_rank_step;

  Memory& memory = shared<Memory>();
  Unit::Copy<decltype(Memory::up), threads> up_copy;
  up_copy.start(memory.up, module.up, feed.left, feed.first_rank);
  up_copy.land(memory.up);
  Pipeline<Unit, Feed, low_rank_stages> pipeline(memory.ring, feed, steps);

  Patch<Unit, wave_cols / fragment_side, 1> d_up;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    pipeline.prefetch();
    Feed::Stage& stage = pipeline.current();
    Patch<Unit, 1, 1> d_low;
    d_low.add_product<Depth::down>(Lines<Depth::across>{stage.d_y, wave_index() * fragment_side}, memory.up);
    d_up.add_product<Depth::down>(Lines<Depth::down>{stage.d_y, wave_index() * wave_cols}, stage.low);
    put_part(module.d_low_parts + index * rows * rank, rows, rank,
             feed.top + step * low_rank_step + wave_index() * fragment_side, feed.first_rank, d_low);
    pipeline.advance();
  }
  put_part(module.d_up_parts + block_y() * cols * rank, cols, rank, feed.left + wave_index() * wave_cols,
           feed.first_rank, d_up);
}

}  // namespace low_rank

HONE_KERNEL(low_rank_gradients_bf16, LowRankParameters, low_rank::threads, 2) { low_rank::find_gradients(p); }

}  // namespace hone::gpu::HONE_TARGET
