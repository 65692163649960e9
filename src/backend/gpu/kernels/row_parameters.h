// The parameters of the kernels that are bound by memory. The ops in graph/ops/ say what they mean.
//
// These kernels move a row in pieces. A wide piece is 16 bytes of the kernel's own type; the kernels whose
// names end in _narrow, which serve any alignment, have pieces of one element.
#pragma once

#include "backend/gpu/kernels/view.h"
#include "base/nf4.h"
#include "base/random.h"
#include "graph/activation_kind.h"

namespace hone::gpu {

constexpr int piece_bytes = 16;
constexpr int row_threads = 256;  // in a block, unless a kernel says otherwise

// An operand whose type need not be the kernel's.
struct TypedView {
  View view;
  bool is_f32;
};

// What an elementwise kernel covers: in each row, `pieces` of them from column `first` on.
struct Extent {
  int64_t rows, first, pieces;
};

struct AddParameters {
  Extent extent;
  View a, b, out;
};

struct CopyParameters {
  Extent extent;
  View x;
  TypedView out;
};

struct FillParameters {
  Extent extent;
  View out;
  float value;
};

struct FillNormalParameters {
  Extent extent;  // one row
  View out;
  random::Key key;
  float deviation;
};

struct AccumulateParameters {
  Extent extent;  // one row
  View x, key, total;
  random::Key site;
};

struct DropoutParameters {
  Extent extent;
  View x, places, key, out;
  random::Key site, threshold;
  float scale;
  bool accumulate;
};

struct ActivationParameters {
  Extent extent;
  View x, up, out;
  ActivationKind kind;
  float limit;
};

struct ActivationBackwardParameters {
  Extent extent;
  View x, up, d_out, d_x, d_up;
  ActivationKind kind;
  float limit;
};

// The extent of these two counts pairs of columns.
struct ClampedSwigluParameters {
  Extent extent;
  View x, out;
  float limit;
};

struct ClampedSwigluBackwardParameters {
  Extent extent;
  View x, d_out, d_x;
  float limit;
};

// A thread turns the same channels of this many heads, since their angles are larger than they are.
constexpr int rope_heads = 4;

struct RopeParameters {
  Extent extent;  // its columns are the `half` pairs of each run of heads: those of q, then those of k
  View q, k, places, table;
  int q_heads, heads, half, still;
  float direction;
  bool neighbours;
};

// Going backward, the operands are the gradients.
struct LatentParameters {
  Extent extent;  // the columns of `both`, and then those of `shared`
  View both, shared, k, v;
  int heads, own, key_width, value_width;  // a key has `own` channels before the shared ones
  bool backward;
};

struct GatherParameters {
  Extent extent;
  View table, index, out;
};

struct ScatterParameters {
  Extent extent;
  View x, index;
  TypedView table;
  bool accumulate;
};

// For scatter_sum: the indices of a block, and how many pieces of a row each lane sums at a time.
constexpr int scatter_rows = 4;
constexpr int scatter_pieces = 2;

// A block for each row.
struct CrossEntropyParameters {
  View logits, labels, losses, log_sums;
  int64_t classes;
};

struct CrossEntropyBackwardParameters {
  Extent extent;
  View logits, labels, log_sums, d_losses;
  int64_t classes;
};

// A thread for each logit.
struct LogisticParameters {
  const float *logits, *labels, *weight;
  float *losses, *d_logits;
  int64_t count;
};

// A team of threads takes each group: a power of two within a wave, or whole waves. Each thread keeps this
// many pieces in registers, and reads any more of them again in each pass.
constexpr int norm_held_pieces = 3;
constexpr int norm_most_threads(int wave) { return wave == 64 ? 256 : 512; }  // more would spill registers
constexpr int reduction_bytes = 128;  // of shared memory, for block_reduce

struct NormShape {
  int groups;  // in all rows
  int row_groups, width, team_threads;
};

struct NormParameters {
  NormShape shape;
  View x, residual, weight, bias, sum, out, stats;
  bool centered;
  float epsilon;
};

struct NormBackwardParameters {
  NormShape shape;
  View x, weight, stats, d_out, d_sum, d_x;
  bool centered;

  // f32, a row for each block, or absent: the block's share of d_weight, and then of d_bias if `with_bias`.
  // Each team sums its own in shared memory. If that is too small, the block is one team and sums in place.
  View partials;
  bool with_bias, sums_in_shared;
};

// Block (x, y) sums `columns_pieces` pieces of every row from y * part_rows on, into row y of `out`.
constexpr int columns_pieces = 8;

struct ColumnSumParameters {
  View x;
  TypedView out;
  int64_t rows, cols, part_rows;
  bool accumulate;
};

struct SumSquaresParameters {
  View x;
  float* partials;  // one for each block
  int64_t count;
};

struct DequantizeParameters {
  Extent extent;  // one row
  const uint8_t* packed;
  View out;
  nf4::Layout layout;
};

struct Mxfp4Parameters {
  Extent extent;  // one row
  const uint8_t *codes, *scales;
  View out;
};

constexpr int moment_piece = 8;  // elements, with 8-bit moments

struct OptimizerParameters {
  Extent extent;  // one row
  View weights, gradients, moment1, moment2, scales, working, schedule, sum_squares, key;
  float beta1, beta2, epsilon, weight_decay, max_norm;
  int64_t decayed;
};

}  // namespace hone::gpu
