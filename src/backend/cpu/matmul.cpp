#include "backend/cpu/matmul.h"

#include <algorithm>
#include <cmath>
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
double cost_of(const Matmul& op, TileShape tile, TileShape extra, int64_t threads) {
  const int64_t tiles = ceil_div(op.out.rows, tile.rows) * ceil_div(op.out.cols, tile.cols);
  const int64_t each = (tile.rows + extra.rows) * (tile.cols + extra.cols) * op.depth() + 50'000;
  return static_cast<double>(ceil_div(tiles, threads)) * static_cast<double>(each);
}

TileShape best_tile(const Matmul& op, const Tiling& tiling, int64_t threads) {
  const auto [largest, step, extra] = tiling;
  TileShape best{};
  double least = std::numeric_limits<double>::infinity();
  const int64_t most_rows = std::min(largest.rows, round_up(op.out.rows, step.rows));
  const int64_t most_cols = std::min(largest.cols, round_up(op.out.cols, step.cols));
  for (int64_t rows = step.rows; rows <= most_rows; rows += step.rows) {
    for (int64_t cols = step.cols; cols <= most_cols; cols += step.cols) {
      const TileShape tile{std::min(rows, op.out.rows), std::min(cols, op.out.cols)};
      if (const double cost = cost_of(op, tile, extra, threads); cost < least) {
        best = tile;
        least = cost;
      }
    }
  }
  return best;
}

using Kernel = std::function<void(const Matmul&)>;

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
std::vector<Tile> cut(const Matmul& op, const Tiling& tiling, int64_t threads) {
  const auto [rows, cols] = best_tile(op, tiling, threads);
  std::vector<Tile> tiles;
  for (int64_t col = 0; col < op.out.cols; col += cols) {
    const Matmul strip = col_range(op, col, std::min(cols, op.out.cols - col));
    for (int64_t row = 0; row < op.out.rows; row += rows) {
      tiles.push_back(stretches_of(row_range(strip, row, std::min(rows, op.out.rows - row))));
    }
  }
  return tiles;
}

struct Tiles {
  std::vector<Tile> list;
  Kernel kernel;

  void run(int64_t i) const { std::ranges::for_each(list[i], std::cref(kernel)); }
};

bool is_one_row(const Matmul& op) { return op.out.rows == 1 && !op.form.transpose_a; }
bool suits_amx(const Matmul& op) { return op.a.dtype == DType::bf16 && has_amx(); }

// With a kernel of our own, which does not depend on the number of threads.
Tiles tiles_of(const Matmul& op, bool on_amx, int64_t threads) {
  if (is_one_row(op)) return {cut(op, vector_tiling, threads), multiply_row};
  if (on_amx) return {cut(op, amx_tiling, threads), multiply_on_amx};
  if (is_thin(op)) return {cut(op, vector_tiling, threads), multiply_thin};
  const bool in_place = op.out.dtype == DType::f32 && op.out.cols % 16 == 0 && !op.bias;
  return {cut(op, vector_tiling, threads), [in_place](const Matmul& tile) { multiply_tile(tile, in_place); }};
}

}  // namespace

std::function<void()> prepare_matmul(const Matmul& op, OneDnn& onednn) {
  const bool on_amx = suits_amx(op);
  Tiles tiles = tiles_of(op, on_amx, thread_count());
  if (op.a.dtype == DType::bf16 && !is_one_row(op) && !on_amx && OneDnn::has_native_bf16()) {
    for (const Tile& tile : tiles.list) {
      for (const Matmul& stretch : tile) onednn.prepare(stretch);
    }
    tiles.kernel = [&onednn](const Matmul& tile) { onednn.multiply(tile); };
  }
  return
      [all = std::move(tiles)] { spread(std::ssize(all.list), 1, [&](int64_t i, int64_t) { all.run(i); }); };
}

// Each product is cut for its share of the threads. The largest go first, so that small tiles fill the end.
void multiply_together(std::vector<Matmul> products) {
  if (products.empty()) return;
  std::ranges::sort(products, std::greater(), &Matmul::flops);
  double flops = 0;
  for (const Matmul& op : products) flops += op.flops();
  const bool on_amx = suits_amx(products.front());
  const double threads_per_flop = thread_count() / flops;
  std::vector<Tiles> cuts(products.size());
  parallel_for(std::ssize(products), 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      cuts[i] =
          tiles_of(products[i], on_amx, std::llround(std::ceil(products[i].flops() * threads_per_flop)));
  });
  std::vector<std::pair<const Tiles*, int64_t>> queue;
  for (const Tiles& tiles : cuts) {
    for (int64_t i = 0; i < std::ssize(tiles.list); ++i) queue.emplace_back(&tiles, i);
  }
  spread(std::ssize(queue), 1, [&](int64_t i, int64_t) { queue[i].first->run(queue[i].second); });
}

}  // namespace hone::cpu
