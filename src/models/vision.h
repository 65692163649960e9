// What a language model that also sees asks of its host. Each picture is cut into tiles, and each tile into
// patches, which are the tower's rows. The batch's tokens then attend to keys that are made of those.
#pragma once

#include <functional>
#include <string>

#include "nn/scope.h"

namespace hone {

// Of each of the tower's rows: indices into the model's tables, or -1.
struct PatchNote {
  int tile;           // arrangement * most_tiles + its tile
  int tile_of_patch;  // the same, for a row that has pixels
  int of_class;       // 0 for a tile's first row, which stands for it as a whole
  int position;       // in its tile
  int tile_position;  // tile * tile_positions + position
  int itself;         // unless it is padding
  int key;            // the row whose key lies here, in the tower's attention
  int whole_key;      // where it goes among the keys for tokens before their row's first picture
  int seen_key;       // and among those for the others
};

// Of each token: its own index, or -1.
struct TokenNote {
  int in_row_with_pictures;
  int after_picture;
};

struct Vision {
  static constexpr int channels = 3;

  // The named inputs. The first three have a row for each of the tower's, and the others for each token.
  static constexpr const char* pixels = "pixels of patches";
  static constexpr const char* patch_notes = "notes on patches";
  static constexpr const char* patch_places = "places of patches";
  static constexpr const char* token_notes = "notes on tokens";
  static constexpr const char* token_places = "places of tokens among patches";

  std::string tower;  // its module
  int tower_layers = 0;
  int first_layer = 0;  // of those of the language model that see
  int image_token = 0;
  int tile_side = 0;  // in pixels
  int patch_side = 0;
  int most_tiles = 0;

  // In decoding, this runs first and once. It puts the keys of the context's pictures in the cache.
  std::function<void(const Scope& root)> look;

  [[nodiscard]] int patches_across() const { return tile_side / patch_side; }
  [[nodiscard]] int patch_values() const { return channels * patch_side * patch_side; }
  [[nodiscard]] int tile_positions() const { return 1 + patches_across() * patches_across(); }
  [[nodiscard]] int tile_rows() const { return static_cast<int>(round_up(tile_positions(), 8)); }
  [[nodiscard]] int picture_rows() const { return most_tiles * tile_rows(); }
  [[nodiscard]] int picture_keys() const { return most_tiles * tile_positions(); }  // in each of two copies

  [[nodiscard]] bool is_in_tower(const std::string& name) const { return name.starts_with(tower + '.'); }
};

}  // namespace hone
