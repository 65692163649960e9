// Fitting a picture to a canvas of square tiles, as transformers' MllamaImageProcessor does.
#pragma once

#include "formats/image.h"

namespace hone {

struct Tiles {
  int arrangement = 1;  // its number, from 1, among all of up to the most tiles
  int down = 1;
  int across = 1;
  ImageSize fitted;  // the picture's size on the canvas, at whose top left it lies

  [[nodiscard]] int count() const { return down * across; }
};

Tiles tiles_for(ImageSize size, int tile_side, int most_tiles);

}  // namespace hone
