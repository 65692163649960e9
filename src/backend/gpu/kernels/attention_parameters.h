// What the kernels of attention and the host agree on.
#pragma once

#include <algorithm>
#include <bit>

#include "backend/gpu/kernels/matrix.h"
#include "backend/gpu/target.h"
#include "base/random.h"

namespace hone::gpu {

// In each pass a block keeps some rows of one head, and sweeps over the columns that they meet. The rows are
// queries and the columns keys, except in the last.
enum class Pass { forward, query_gradient, key_gradient };

struct AttentionTile {
  int waves, wave_rows;
  int step;  // columns at a time
  int stages;
  Layout layout;
  int blocks = 1;                // that should fit on a multiprocessor together
  bool holds_rows = false;       // in registers, rather than reading them from shared memory at each step
  bool has_steady_loop = false;  // see Sweep::run; it doubles the code
  bool sweeps_twice =
      false;  // for the gradients of keys and of values, which do not fit in registers together

  [[nodiscard]] constexpr int rows() const { return waves * wave_rows; }
};

// Kernels exist for heads of these widths, and pad narrower ones with zeros.
constexpr int narrow_head = 64;
constexpr int wide_head = 128;
// Only these take values that are narrower than the keys, which spares the others some registers.
constexpr int latent_head = 192;

constexpr int value_width_of(int width) { return std::min(width, wide_head); }

// A tile is a power of two wide. Where a head is not, it lies in several panels side by side.
constexpr int panel_width_of(int width) { return width == latent_head ? narrow_head : width; }

// The fastest on an H200 that fit in 99 KiB.
constexpr AttentionTile mma_attention_tile(bool is_wide, Pass pass) {
  using enum Layout;
  switch (pass) {
    case Pass::forward: return {4, 32, is_wide ? 32 : 64, 3, padded, 2, !is_wide, true};
    case Pass::query_gradient:
      return {4, 32, 32, is_wide ? 2 : 3, is_wide ? swizzled : padded, 2, !is_wide, true};
    case Pass::key_gradient: return {4, is_wide ? 16 : 32, 32, 3, padded, 2, false, true};
  }
  return {};
}

// The others are only chosen to fit, with no register spilt: AMD's cards give a block 64 KiB, and sm_60 gives
// 48.
constexpr AttentionTile latent_attention_tile(Family family, DType type, Pass pass) {
  using enum Layout;
  const bool is_forward = pass == Pass::forward;
  const bool has_two_sums = pass == Pass::key_gradient;
  if (type == DType::f32)
    return {.waves = is_forward ? 2 : 1,
            .wave_rows = 16,
            .step = 16,
            .stages = 1,
            .layout = padded,
            .sweeps_twice = has_two_sums};
  const Layout layout = is_forward ? padded : swizzled;
  if (family == Family::mma) return {4, is_forward ? 32 : 16, 32, 2, layout, 2, false, true};
  if (family == Family::plain)
    return {.waves = is_forward ? 4 : 2,
            .wave_rows = 16,
            .step = 16,
            .stages = 1,
            .layout = padded,
            .sweeps_twice = has_two_sums};
  return {4, 16, is_forward ? 32 : 16, 1, padded};
}

constexpr AttentionTile attention_tile(Family family, DType type, int width, Pass pass) {
  using enum Layout;
  if (width == latent_head) return latent_attention_tile(family, type, pass);
  const bool is_wide = width == wide_head;
  const bool is_wide_gradient = is_wide && pass != Pass::forward;
  if (type == DType::f32) {
    return {is_wide_gradient && family == Family::plain ? 1 : is_wide ? 2 : 4, 16, 16, 1, padded};
  }
  const bool has_two_sums = pass == Pass::key_gradient;
  const int step = is_wide_gradient ? 16 : 32;
  switch (family) {
    // Each value of a column is read and widened once for all the rows of a lane, so it pays to have many.
    case Family::plain: return {4, is_wide_gradient || has_two_sums ? 16 : 32, 16, is_wide ? 1 : 2, padded};
    case Family::mma: return mma_attention_tile(is_wide, pass);
    case Family::wmma: return {4, 16, has_two_sums ? 16 : step, 2, padded, 1, !is_wide && !has_two_sums};
    case Family::wmma12: return {4, 16, step, 2, padded, 1, !is_wide_gradient};
    case Family::mfma: return {4, is_wide ? 16 : 32, step, 2, padded, 1, true};
  }
  return {};
}

// Tokens [first, end).
struct Span {
  int first, end;
};

// What the backward passes know of one query in one head.
struct alignas(chunk_bytes) QueryNote {
  float log_sum;        // to base 2
  float mean_d_weight;  // under the weights, which makes it the dot product of `out` and its gradient
  random::Key stream;   // of its dropout
  int own_key;
};

// A block has one tensor's rows in the forward pass, and two with their notes in the others. A stage has two.
constexpr int attention_shared_bytes(AttentionTile tile, DType type, int width, Pass pass) {
  const int panel = panel_width_of(width);
  const int line = panel * static_cast<int>(size_of(type)) + padding_of(tile.layout);
  const int both = (width + value_width_of(width)) / panel * line;
  const int note = sizeof(QueryNote);
  const int row = pass == Pass::forward ? width / panel * line : both + note;
  const int col = pass == Pass::forward ? both : both + note;
  const int tiles = tile.rows() * row + tile.stages * tile.step * col;
  return std::max(tiles, result_shared_bytes(tile.waves, panel));
}

// The multiples of a number, found with no division, which a GPU does in dozens of instructions. Those of 0
// are 0.
struct Multiples {
  static constexpr Multiples of(unsigned number) {
    if (number == 0) return {};
    const auto bits = static_cast<unsigned>(std::bit_width(number - 1));
    return {number, static_cast<unsigned>(((uint64_t{1} << (31 + bits)) + number - 1) / number), bits};
  }

  // Exact for any count that is not negative.
  [[nodiscard]] constexpr int last_up_to(int count) const {
    const auto high = static_cast<unsigned>(uint64_t{2U * count} * reciprocal >> 32);
    return static_cast<int>((high >> shift) * unit);
  }

  unsigned unit, reciprocal, shift;
};

// The order of the blocks. Under a causal mask their work differs widely, so the heavy ones should go first;
// but those that run together should also read the same tokens. So the tiles are cut into strips, each as
// long as the longest row and in one head, and a few strips at a time go in the order of their weight.
// If the rows are really of other lengths, only speed suffers.
struct Schedule {
  int strip_tiles;
  int heads;
  int strips;
  int together;
  unsigned first_block = 0;  // of this launch
};

struct AttentionParameters {
  Matrix q, k, v, out;
  View places, log_sums;
  int heads, group, width, value_width;
  bool causal;
  int window;
  Multiples chunks;
  float scale, inverse_scale;
  View sinks, slopes;

  const random::Key* key;  // null without dropout
  random::Key site, drop_threshold;
  float kept_scale;

  Schedule schedule;
};

struct AttentionBackwardParameters {
  AttentionParameters forward;
  Matrix d_out;
  QueryNote* notes;  // [heads, queries]
  Span* viewers;     // the queries that see each key
  Result d_q, d_k, d_v;

  // With few KV heads, each group is split among `parts` blocks, whose sums go one below the other.
  int parts;
};

// The kernel that writes the notes and viewers has a thread for each key, and then some for each note.
constexpr int note_block_threads = 256;
constexpr int threads_of_note = 8;

// A block for each head, with the notes' count of threads.
struct SinkGradientParameters {
  const QueryNote* notes;
  int queries;
  View sinks;
  Result d_sinks;
};

}  // namespace hone::gpu
