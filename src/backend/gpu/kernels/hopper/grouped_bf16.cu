// The experts' products on Hopper. The blocks walk the tiles of one expert after another. The copy engine
// keeps each to its own slots (see `slots_map` in gpu/hopper.cpp), so no edge needs code here.
#include "backend/gpu/kernels/hopper/product_steps.h"

namespace hone::gpu::HONE_TARGET {

template <bool is_outer, bool turns_b>
class HopperGrouped {
 public:
  static HONE_DEVICE void run(const HopperGroupedParameters& p, const TensorMap* maps) {
    HopperGrouped grouped{p, maps, Steps(p.cluster_blocks)};
    split_roles([&] { grouped.feed(); }, [&](int group) { grouped.work(group); });
  }

  static constexpr int cols = 256;
  using Steps = ProductSteps<DType::bf16, cols, is_outer, turns_b>;

  const HopperGroupedParameters& p;
  const TensorMap* maps;
  Steps steps;

 private:
  struct Expert {
    int index;
    int rows, depth;      // of its product. The depth is never 0: beyond the slots there are zeros.
    Origin slots, stack;  // its place in either kind of map
  };

  // Calls visit(expert, its tile, whether the other block of the cluster has the same columns).
  template <typename Visit>
  HONE_DEVICE void for_each_tile(Visit visit) const {
    const Matrix& out = p.result.out;
    const int spare = p.cluster_blocks - 1;
    int index = block_x();
#pragma unroll 1
    for (int e = 0, end = 0; e < p.experts; ++e) {
      const int count = uniform(p.offsets[e + 1]) - end;
      end += count;
      if (count == 0 && p.result.accumulate) continue;
      const Expert expert{
          e, is_outer ? out.rows : count, is_outer ? max(count, 1) : p.depth, {p.slots - count, end}, {0, e}};
      const unsigned down = (expert.rows + hopper_tile_rows - 1U) / hopper_tile_rows;
      const int tiles = down * ((out.cols + cols - 1U) / cols);
      // A cluster's blocks take their steps together, so after an odd tile comes one below the last row.
      const int turns = (tiles + spare) & ~spare;
#pragma unroll 1
      for (; index < turns; index += blocks_x()) {
        const auto corner = [&](int tile) {
          return corner_of_tile(min(tile, tiles - 1), expert.rows, out.cols, hopper_tile_rows, cols,
                                band_for(down));
        };
        const Corner mine = corner(index);
        visit(expert, Corner{index < tiles ? mine.top : expert.rows, mine.left},
              spare > 0 && corner(index ^ 1).left == mine.left);
      }
      index -= turns;
    }
  }

  // Even, and near 16. A low band at the end would read all of b again for little work.
  static HONE_DEVICE unsigned band_for(unsigned down) {
    const unsigned bands = max((down + 8) / 16, 1U);
    return (down + 2 * bands - 1) / (2 * bands) * 2;
  }

  HONE_DEVICE void feed() {
    for_each_tile([&](Expert expert, Corner tile, bool shares_b) HONE_INLINE {
      const Strip a{maps + 1, tile.top, is_outer, expert.slots};
      const Strip b{maps + 2, tile.left, turns_b, is_outer ? expert.slots : expert.stack};
#pragma unroll 1
      for (int k = 0; k < expert.depth; k += Steps::depth) steps.load(a, b, k, shares_b);
    });
    steps.finish_loading();
  }

  HONE_DEVICE void write(Writer& writer, const typename Steps::Sums& sums, Expert expert, Corner tile) const {
    Result result = p.result;
    Origin origin = is_outer ? expert.stack : expert.slots;
    result.is_f32 &= is_outer;
    if (result.is_f32) {
      result.out.view.data = result.out.view.at<float>(int64_t{expert.index} * result.out.rows);
      origin = {};
    }
    writer.write(sums, result, maps, {origin.row + tile.top + warp_top(), origin.head, tile.left},
                 result.out.cols);
  }

  HONE_DEVICE void work(int group) {
    Writer writer(steps.memory.results);
    const Result& result = p.result;
    const bool has_bias = !is_outer && result.bias;
    for_each_tile([&](Expert expert, Corner tile, bool /*shares_b*/) HONE_INLINE {
      const int count = Steps::count_for(expert.depth);
      if (tile.top + group * loaded_rows >= expert.rows) return steps.pass(count);
      const ColumnValues<cols> bias(result.bias.at<Bf16>(expert.index), tile.left,
                                    has_bias ? result.out.cols : 0);
      typename Steps::Sums sums;
      steps.multiply(sums, group, count, false);
      if (result.scale != 1) scale_rows(sums, result.scale, result.scale);
      if (has_bias) bias.apply(sums, [](float& sum, float value) { sum += value; });
      write(writer, sums, expert, tile);
    });
  }
};

#define HONE_HOPPER_GROUPED(name, is_outer, turns_b)      \
  using Kernel_##name = HopperGrouped<is_outer, turns_b>; \
  HONE_HOPPER_KERNEL(name, HopperGroupedParameters, hopper_threads, Kernel_##name)

HONE_HOPPER_GROUPED(grouped_broad_nt_bf16, false, false)
HONE_HOPPER_GROUPED(grouped_broad_nn_bf16, false, true)
HONE_HOPPER_GROUPED(grouped_broad_tn_bf16, true, true)

}  // namespace hone::gpu::HONE_TARGET
