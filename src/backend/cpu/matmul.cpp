#include "backend/cpu/matmul.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "backend/cpu/tile.h"
#include "backend/cpu/work.h"
#include "base/threads.h"

namespace hone::cpu {
namespace {

struct TileShape {
  int64_t rows, cols;
};

constexpr TileShape largest_tile{512, 768};
constexpr TileShape tile_step{16, 32};

// The time until the last thread is done, in multiply-adds. Fetching and laying out a tile's factors costs
// about as much as some more rows and columns would, and handing it to a thread has its price too.
double cost_of(const Matmul& op, TileShape tile) {
  const int64_t tiles = ceil_div(op.out.rows, tile.rows) * ceil_div(op.out.cols, tile.cols);
  const int64_t each = (tile.rows + 24) * (tile.cols + 8) * op.depth() + 50'000;
  return static_cast<double>(ceil_div(tiles, thread_count())) * static_cast<double>(each);
}

TileShape best_tile(const Matmul& op) {
  TileShape best{};
  double least = std::numeric_limits<double>::infinity();
  const int64_t most_rows = std::min(largest_tile.rows, round_up(op.out.rows, tile_step.rows));
  const int64_t most_cols = std::min(largest_tile.cols, round_up(op.out.cols, tile_step.cols));
  for (int64_t rows = tile_step.rows; rows <= most_rows; rows += tile_step.rows) {
    for (int64_t cols = tile_step.cols; cols <= most_cols; cols += tile_step.cols) {
      const TileShape tile{std::min(rows, op.out.rows), std::min(cols, op.out.cols)};
      if (const double cost = cost_of(op, tile); cost < least) {
        best = tile;
        least = cost;
      }
    }
  }
  return best;
}

// The products that one thread runs in order, which are a single one unless the depth is the tokens.
using Tile = std::vector<Matmul>;

Tile stretches_of(const Matmul& op) {
  if (!op.form.transpose_a || op.out.dtype != DType::f32 || op.bias) return {op};
  Tile stretches;
  for (int64_t first = 0; first < op.depth(); first += sum_stretch) {
    stretches.push_back(depth_range(op, first, std::min(sum_stretch, op.depth() - first)));
    stretches.back().form.accumulate |= first > 0;
  }
  return stretches;
}

// No two threads add to one element.
std::vector<Tile> cut(const Matmul& op) {
  const auto [rows, cols] = best_tile(op);
  std::vector<Tile> tiles;
  for (int64_t col = 0; col < op.out.cols; col += cols) {
    const Matmul strip = col_range(op, col, std::min(cols, op.out.cols - col));
    for (int64_t row = 0; row < op.out.rows; row += rows) {
      tiles.push_back(stretches_of(row_range(strip, row, std::min(rows, op.out.rows - row))));
    }
  }
  return tiles;
}

std::function<void()> on_each(std::vector<Tile> tiles, std::function<void(const Matmul&)> kernel) {
  return [tiles = std::move(tiles), kernel = std::move(kernel)] {
    spread(std::ssize(tiles), 1,
           [&](int64_t i, int64_t) { std::ranges::for_each(tiles[i], std::cref(kernel)); });
  };
}

}  // namespace

std::function<void()> prepare_matmul(const Matmul& op, OneDnn& onednn) {
  std::vector<Tile> tiles = cut(op);
  if (op.out.rows == 1 && !op.form.transpose_a) return on_each(std::move(tiles), multiply_row);
  if (is_thin(op)) return on_each(std::move(tiles), multiply_thin);
  if (op.a.dtype == DType::bf16 && OneDnn::has_native_bf16()) {
    for (const Tile& tile : tiles) {
      for (const Matmul& stretch : tile) onednn.prepare(stretch);
    }
    return on_each(std::move(tiles), [&onednn](const Matmul& tile) { onednn.multiply(tile); });
  }
  const bool in_place = op.out.dtype == DType::f32 && op.out.cols % 16 == 0 && !op.bias;
  return on_each(std::move(tiles), [in_place](const Matmul& tile) { multiply_tile(tile, in_place); });
}

}  // namespace hone::cpu
