#pragma once

#include "backend/gpu/kernels/device.h"

namespace hone::gpu::HONE_TARGET {

struct Corner {
  int top, left;
};

// Blocks that run together should share operands in the cache, so they go down bands of a few tiles rather
// than along whole rows.
HONE_DEVICE Corner corner_of_tile(unsigned tile, unsigned rows, unsigned cols, unsigned tile_rows,
                                  unsigned tile_cols, unsigned band) {
  const unsigned down = (rows + tile_rows - 1) / tile_rows;
  const unsigned in_band = band * ((cols + tile_cols - 1) / tile_cols);
  const unsigned first = tile / in_band * band;
  const unsigned index = tile % in_band;
  const unsigned height = min(band, down - first);
  return {static_cast<int>((first + index % height) * tile_rows),
          static_cast<int>(index / height * tile_cols)};
}

}  // namespace hone::gpu::HONE_TARGET
