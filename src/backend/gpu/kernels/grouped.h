// The experts' products, for every family. A block finds its expert, and is then a block of that one's plain
// product.
#pragma once

#include "backend/gpu/kernels/gemm.h"
#include "backend/gpu/kernels/grouped_parameters.h"

namespace hone::gpu::HONE_TARGET {

template <typename T, GemmTile tile, Depth a_way, Depth b_way>
class Grouped {
 public:
  static HONE_DEVICE void run(const GroupedParameters& p) {
    GemmParameters product = p.first;
    const bool has_work = a_way == Depth::down ? find_outer_product(product, p) : find_product(product, p);
    if (has_work) Gemm<T, tile, a_way, b_way>::run(product);
  }

 private:
  struct Slots {
    int first, count;
  };
  static HONE_DEVICE Slots slots_of(const GroupedParameters& p, int expert) {
    const int first = uniform(p.offsets[expert]);
    return {first, uniform(p.offsets[expert + 1]) - first};
  }

  static HONE_DEVICE void keep_rows(Matrix& matrix, Slots slots) {
    matrix.view.data = matrix.view.at<T>(slots.first);
    matrix.rows = slots.count;
  }
  template <typename Element>
  static HONE_DEVICE void move_along_stack(Matrix& matrix, int expert) {
    matrix.view.data = matrix.view.at<Element>(int64_t{expert} * matrix.rows);
  }

  static HONE_DEVICE unsigned tiles_of(const Matrix& out) {
    return (out.rows + tile.rows - 1U) / tile.rows * tiles_across(out);
  }
  static HONE_DEVICE unsigned tiles_across(const Matrix& out) {
    return (out.cols + tile.cols - 1U) / tile.cols;
  }

  static HONE_DEVICE int expert_with(const GroupedParameters& p, int tile_row) {
    int low = 0;
    for (int high = p.experts; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (tile_rows_before(middle, p.offsets[middle], tile.rows) <= tile_row) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return uniform(low);
  }

  // These turn the first expert's product into this block's, and say whether it has a tile of that.
  static HONE_DEVICE bool find_product(GemmParameters& product, const GroupedParameters& p) {
    Result& result = product.result;
    const unsigned across = tiles_across(result.out);
    const int expert = expert_with(p, (product.first_block + block_x()) / across);
    const Slots slots = slots_of(p, expert);
    keep_rows(product.a, slots);
    move_along_stack<T>(product.b, expert);
    keep_rows(result.out, slots);
    result.is_f32 = std::is_same_v<T, float>;
    result.bias.data = result.bias.at<T>(expert);
    product.first_block -= tile_rows_before(expert, slots.first, tile.rows) * across;
    return product.first_block + block_x() < tiles_of(result.out);
  }

  static HONE_DEVICE bool find_outer_product(GemmParameters& product, const GroupedParameters& p) {
    Result& result = product.result;
    const unsigned tiles = tiles_of(result.out);
    const int expert = uniform((product.first_block + block_x()) / tiles);
    const Slots slots = slots_of(p, expert);
    keep_rows(product.a, slots);
    keep_rows(product.b, slots);
    product.depth = slots.count;
    if (result.is_f32) {
      move_along_stack<float>(result.out, expert);
    } else {
      move_along_stack<T>(result.out, expert);
    }
    product.first_block -= expert * tiles;
    return slots.count > 0 || !result.accumulate;
  }
};

}  // namespace hone::gpu::HONE_TARGET

#define HONE_GROUPED(name, T, size, a_way, b_way)                                          \
  HONE_KERNEL(name, GroupedParameters, (tile_for<T, GemmSize::size>.waves() * wave_width), \
              (tile_for<T, GemmSize::size>.blocks)) {                                      \
    Grouped<T, tile_for<T, GemmSize::size>, Depth::a_way, Depth::b_way>::run(p);           \
  }

// The last is the outer product.
#define HONE_GROUPED_FORMS(size, T, suffix)                           \
  HONE_GROUPED(grouped_##size##_nn_##suffix, T, size, across, down)   \
  HONE_GROUPED(grouped_##size##_nt_##suffix, T, size, across, across) \
  HONE_GROUPED(grouped_##size##_tn_##suffix, T, size, down, down)
