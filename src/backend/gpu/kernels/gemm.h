// The matrix product, for every family. A block walks one tile of the result through the depth, and each of
// its waves keeps a patch of that tile in registers.
#pragma once

#include "backend/gpu/kernels/gemm_parameters.h"
#include "backend/gpu/kernels/result.h"
#include "backend/gpu/kernels/tile_order.h"

namespace hone::gpu::HONE_TARGET {

// `side` rows of a, or columns of b, from `first` on. They keep in shared memory the way that they are
// stored.
template <typename T, int side, int depth, Depth way, Layout layout, int threads>
struct Factor {
  using Part =
      std::conditional_t<way == Depth::across, Tile<T, side, depth, layout>, Tile<T, depth, side, layout>>;

  HONE_DEVICE void start(Part& part, int k) {
    if constexpr (way == Depth::across) {
      copy.start(part, matrix, first, k);
    } else {
      copy.start(part, matrix, k, first);
    }
  }

  const Matrix& matrix;
  int first;
  typename UnitFor<T>::template Copy<Part, threads> copy = {};
};

template <typename T, GemmTile tile, Depth a_way, Depth b_way, typename Unit = UnitFor<T>>
class Gemm {
 public:
  static constexpr int threads = tile.waves() * wave_width;

  static HONE_DEVICE void run(const GemmParameters& p) {
    auto& memory = shared<Memory>();
    const Matrix& out = p.result.out;
    const Corner block =
        corner_of_tile(p.first_block + block_x(), out.rows, out.cols, tile.rows, tile.cols, 16);
    const Corner wave{wave_index() / tile.waves_across * wave_rows,
                      wave_index() % tile.waves_across * wave_cols};
    const int first_k = block_y() * p.part_depth;
    const int steps = (min(p.part_depth, p.depth - first_k) + tile.depth - 1) / tile.depth;

    Feed feed{{p.a, block.top}, {p.b, block.left}, first_k};
    Pipeline<Unit, Feed, tile.stages> pipeline(memory.ring, feed, steps);
    Sums sums;
    if constexpr (tile.looks_ahead) {
      multiply_looking_ahead(sums, pipeline, steps, wave);
    } else {
      multiply(sums, pipeline, steps, wave);
    }
    barrier();
    if constexpr (!std::is_same_v<Unit, UnitFor<T>>)
      apply_scales(sums, p, {block.top + wave.top, block.left + wave.left});

    Result result = p.result;
    const int above = block_y() * out.rows;
    result.out.rows += above;
    write_patch<T>(result, above + block.top + wave.top, block.left + wave.left, sums,
                   memory.slabs[wave_index()]);
  }

 private:
  static constexpr int wave_rows = tile.rows / tile.waves_down;
  static constexpr int wave_cols = tile.cols / tile.waves_across;
  using Sums = Patch<Unit, wave_rows / fragment_side, wave_cols / fragment_side>;

  struct Feed {
    using A = Factor<T, tile.rows, tile.depth, a_way, tile.layout, threads>;
    using B = Factor<T, tile.cols, tile.depth, b_way, tile.layout, threads>;
    struct Stage {
      typename A::Part a;
      typename B::Part b;
    };

    HONE_DEVICE void start(Stage& stage, int step) {
      a.start(stage.a, first_k + step * tile.depth);
      b.start(stage.b, first_k + step * tile.depth);
    }
    HONE_DEVICE void land(Stage& stage) {
      a.copy.land(stage.a);
      b.copy.land(stage.b);
    }

    A a;
    B b;
    int first_k;
  };

  union Memory {
    typename Feed::Stage ring[tile.stages];
    Slab<wave_cols> slabs[tile.waves()];
  };
  static_assert(sizeof(Memory) <= tile.shared_bytes(dtype_of<T>));

  // A wave's operands for one instruction's depth.
  struct Slice {
    HONE_DEVICE void load(typename Feed::Stage& stage, Corner wave, int k) {
#pragma unroll
      for (int i = 0; i < Sums::down; ++i)
        lefts[i] = Unit::template left<a_way>(stage.a, wave.top + i * fragment_side, k);
#pragma unroll
      for (int j = 0; j < Sums::across; ++j)
        rights[j] = Unit::template right<b_way>(stage.b, wave.left + j * fragment_side, k);
    }

    HONE_DEVICE void add_to(Sums& sums) const {
#pragma unroll
      for (int i = 0; i < Sums::down; ++i) {
#pragma unroll
        for (int j = 0; j < Sums::across; ++j) Unit::multiply_add(sums.sums[i][j], lefts[i], rights[j]);
      }
    }

    typename Unit::Left lefts[Sums::down];
    typename Unit::Right rights[Sums::across];
  };

  static HONE_DEVICE void apply_scales(Sums& sums, const GemmParameters& p, Corner corner) {
#pragma unroll
    for (int i = 0; i < Sums::lane_rows; ++i) {
      const float scale = p.a_scales[min(corner.top + Sums::row(i), p.result.out.rows - 1)];
#pragma unroll
      for (int j = 0; j < Sums::lane_cols; ++j) sums.at(i, j) *= scale;
    }
#pragma unroll
    for (int j = 0; j < Sums::lane_cols; ++j) {
      const float scale = p.b_scales[min(corner.left + Sums::col(j), p.result.out.cols - 1)];
#pragma unroll
      for (int i = 0; i < Sums::lane_rows; ++i) sums.at(i, j) *= scale;
    }
  }

  static HONE_DEVICE void multiply(Sums& sums, Pipeline<Unit, Feed, tile.stages>& pipeline, int steps,
                                   Corner wave) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      pipeline.prefetch();
#pragma unroll 1
      for (int k = 0; k < tile.depth; k += Unit::depth) {
        Slice slice;
        slice.load(pipeline.current(), wave, k);
        slice.add_to(sums);
      }
      pipeline.advance();
    }
  }

  // Each slice is loaded while the one before is multiplied, also from one stage to the next: the matrix unit
  // has work when the barrier opens.
  static HONE_DEVICE void multiply_looking_ahead(Sums& sums, Pipeline<Unit, Feed, tile.stages>& pipeline,
                                                 int steps, Corner wave) {
    constexpr int count = tile.depth / Unit::depth;
    static_assert(count % 2 == 0);
    Slice slices[2];
    slices[0].load(pipeline.current(), wave, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      pipeline.prefetch();
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (i + 1 == count) pipeline.advance();
        slices[(i + 1) % 2].load(pipeline.current(), wave, (i + 1) % count * Unit::depth);
        slices[i % 2].add_to(sums);
      }
    }
  }
};

template <typename T, GemmSize size>
constexpr GemmTile tile_for = gemm_tile(MatrixUnit::family, dtype_of<T>, size);

}  // namespace hone::gpu::HONE_TARGET

#define HONE_GEMM(name, T, size, a_way, b_way)                                          \
  HONE_KERNEL(name, GemmParameters, (tile_for<T, GemmSize::size>.waves() * wave_width), \
              (tile_for<T, GemmSize::size>.blocks)) {                                   \
    Gemm<T, tile_for<T, GemmSize::size>, Depth::a_way, Depth::b_way>::run(p);           \
  }

// As in BLAS, a "t" in the name is a transposed factor.
#define HONE_GEMMS(size, T, suffix)                             \
  HONE_GEMM(gemm_##size##_nn_##suffix, T, size, across, down)   \
  HONE_GEMM(gemm_##size##_nt_##suffix, T, size, across, across) \
  HONE_GEMM(gemm_##size##_tn_##suffix, T, size, down, down)     \
  HONE_GEMM(gemm_##size##_tt_##suffix, T, size, down, across)
