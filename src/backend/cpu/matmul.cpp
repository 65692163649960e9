#include "backend/cpu/matmul.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "backend/cpu/amx.h"
#include "backend/cpu/tile.h"
#include "backend/cpu/work.h"
#include "base/threads.h"

namespace hone::cpu {
namespace {

struct TileShape {
  int64_t rows, cols;
};

// Fetching and laying out a tile's factors costs about as much as `extra` more rows and columns would.
struct Tiling {
  TileShape largest, step, extra;
};

constexpr Tiling vector_tiling{{512, 768}, {16, 32}, {24, 8}};
constexpr Tiling amx_tiling{{512, 384}, {32, 32}, {128, 128}};

// The time until the last thread is done, in multiply-adds. Handing a tile to a thread has its price too.
double cost_of(const Matmul& op, TileShape tile, TileShape extra) {
  const int64_t tiles = ceil_div(op.out.rows, tile.rows) * ceil_div(op.out.cols, tile.cols);
  const int64_t each = (tile.rows + extra.rows) * (tile.cols + extra.cols) * op.depth() + 50'000;
  return static_cast<double>(ceil_div(tiles, thread_count())) * static_cast<double>(each);
}

TileShape best_tile(const Matmul& op, const Tiling& tiling) {
  const auto [largest, step, extra] = tiling;
  TileShape best{};
  double least = std::numeric_limits<double>::infinity();
  const int64_t most_rows = std::min(largest.rows, round_up(op.out.rows, step.rows));
  const int64_t most_cols = std::min(largest.cols, round_up(op.out.cols, step.cols));
  for (int64_t rows = step.rows; rows <= most_rows; rows += step.rows) {
    for (int64_t cols = step.cols; cols <= most_cols; cols += step.cols) {
      const TileShape tile{std::min(rows, op.out.rows), std::min(cols, op.out.cols)};
      if (const double cost = cost_of(op, tile, extra); cost < least) {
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
std::vector<Tile> cut(const Matmul& op, const Tiling& tiling) {
  const auto [rows, cols] = best_tile(op, tiling);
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
  if (op.out.rows == 1 && !op.form.transpose_a) return on_each(cut(op, vector_tiling), multiply_row);
  if (op.a.dtype == DType::bf16 && has_amx()) return on_each(cut(op, amx_tiling), multiply_on_amx);
  std::vector<Tile> tiles = cut(op, vector_tiling);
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
