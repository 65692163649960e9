#include "data/tiles.h"

#include <algorithm>
#include <tuple>

namespace hone {
namespace {

// A side is stretched to one tile at the most.
ImageSize fitted_size(ImageSize size, ImageSize canvas, int tile_side) {
  const int width = std::clamp(size.width, tile_side, canvas.width);
  const int height = std::clamp(size.height, tile_side, canvas.height);
  const double by_width = 1.0 * width / size.width, by_height = 1.0 * height / size.height;
  if (by_width < by_height) return {width, std::clamp(static_cast<int>(size.height * by_width), 1, height)};
  return {std::clamp(static_cast<int>(size.width * by_height), 1, width), height};
}

}  // namespace

// Of the canvases that hold the picture, the tightest wins, and of the others the roomiest; then the smaller.
Tiles tiles_for(ImageSize size, int tile_side, int most_tiles) {
  Tiles best;
  std::tuple<bool, double, int> best_rank;
  int number = 0;
  for (int down = 1; down <= most_tiles; ++down) {
    for (int across = 1; down * across <= most_tiles; ++across) {
      const double scale =
          std::min(1.0 * down * tile_side / size.height, 1.0 * across * tile_side / size.width);
      const std::tuple rank(scale < 1, scale < 1 ? -scale : scale, down * across);
      if (++number > 1 && rank >= best_rank) continue;
      best = {number, down, across};
      best_rank = rank;
    }
  }
  best.fitted = fitted_size(size, {best.across * tile_side, best.down * tile_side}, tile_side);
  return best;
}

}  // namespace hone
