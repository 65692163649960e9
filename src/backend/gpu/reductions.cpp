#include <algorithm>
#include <bit>

#include "backend/gpu/kernels/fp8/parameters.h"
#include "backend/gpu/rows.h"
#include "base/error.h"

namespace hone::gpu {
namespace {

constexpr int float_bytes = sizeof(float);

// The start of a workspace, as a dense matrix.
Tensor partial_sums_in(Tensor workspace, int64_t rows, int64_t cols) {
  expect(rows * cols <= workspace.size(), "a workspace that holds the partial sums");
  workspace.rows = rows;
  workspace.cols = workspace.stride = cols;
  return workspace;
}

int64_t column_blocks(const Tensor& x) {
  return ceil_div(x.cols, columns_pieces * Pieces::of({x}, x.cols).elements());
}

struct NormTeams {
  NormShape shape;
  int threads;     // in a block
  int64_t blocks;  // that give each team one group
};

NormTeams teams_for(const Tensor& x, int64_t width, Pieces pieces, const Target& target,
                    int held = norm_held_pieces) {
  const int64_t wanted = ceil_div(width / pieces.elements(), held);
  const auto team =
      static_cast<int>(wanted <= target.wave ? std::bit_ceil(static_cast<uint64_t>(wanted))
                                             : std::min<int64_t>(round_up(wanted, target.wave),
                                                                 norm_most_threads(target.wave)));
  const int teams = std::max(128 / team, 1);
  const int64_t groups = x.size() / width;
  if (groups * team > INT32_MAX)
    refuse("a norm over {} groups of {} is more than the GPU can take at once", groups, width);
  return {{static_cast<int>(groups), static_cast<int>(x.cols / width), static_cast<int>(width), team},
          teams * team,
          ceil_div(groups, teams)};
}

}  // namespace

Launch sum_columns(const Tensor& out, const Tensor& x, bool accumulate) {
  const Pieces pieces = Pieces::of({x}, x.cols);
  return launch_of(pieces.kernel("column_sum"), {column_blocks(x), out.rows}, row_threads,
                   row_threads * pieces.elements() * float_bytes,
                   ColumnSumParameters{view_of(x), typed_view_of(out), x.rows, x.cols,
                                       ceil_div(x.rows, out.rows), accumulate});
}

std::vector<Launch> launches(const ColumnSum& op, const Target& target) {
  constexpr int64_t least_part_rows = 256;
  const int64_t parts = std::min({ceil_div(op.x.rows, least_part_rows), partial_sum_rows(op.x.rows),
                                  ceil_div(8 * target.multiprocessors, column_blocks(op.x))});
  if (parts == 1) return {sum_columns(op.total, op.x, true)};
  const Tensor partials = partial_sums_in(op.workspace, parts, op.x.cols);
  return {sum_columns(partials, op.x, false), sum_columns(op.total, partials, true)};
}

std::vector<Launch> launches(const SumSquares& op, const Target& target) {
  const Pieces pieces = Pieces::of({op.x.row_range(0, 1)});
  const int64_t blocks = std::min({ceil_div(op.x.size(), 4 * row_threads * pieces.elements()),
                                   int64_t{8} * target.multiprocessors, op.workspace.size()});
  const Tensor partials = partial_sums_in(op.workspace, blocks, 1);
  return {
      launch_of(pieces.kernel("sum_squares"), {blocks}, row_threads, reduction_bytes,
                SumSquaresParameters{view_of(op.x), reinterpret_cast<float*>(partials.data), op.x.size()}),
      sum_columns(op.out, partials, false)};
}

std::vector<Launch> launches(const CrossEntropy& op, const Target& /*target*/) {
  return {launch_of(Pieces::of({op.logits}).kernel("cross_entropy"), {op.logits.rows}, row_threads,
                    reduction_bytes,
                    CrossEntropyParameters{view_of(op.logits), view_of(op.labels), view_of(op.losses),
                                           view_of(op.log_sums), op.classes})};
}

std::vector<Launch> launches(const Quantize& op, const Target& target) {
  const Pieces pieces = Pieces::of({op.x}, op.x.cols);
  const NormTeams teams = teams_for(op.x, op.x.cols, pieces, target, quantize_held_pieces);
  return {
      launch_of(pieces.kernel("quantize"), {teams.blocks}, teams.threads, reduction_bytes,
                QuantizeParameters{teams.shape, view_of(op.x), view_of(op.out.codes),
                                   floats_of(op.out.scales), target.extras.fp8 == Fp8Unit::fnuz ? 0.5F : 1})};
}

std::vector<Launch> launches(const Transpose& op, const Target& /*target*/) {
  const TransposeParameters parameters{view_of(op.x.codes),
                                       view_of(op.out.codes),
                                       floats_of(op.x.scales),
                                       floats_of(op.out.scales),
                                       static_cast<int>(op.x.codes.rows),
                                       static_cast<int>(op.out.codes.rows)};
  const Grid patches{ceil_div(parameters.cols, turned_patches * turned_cols),
                     ceil_div(parameters.rows, turned_patches * turned_rows)};
  return {launch_of("transpose_scales", {ceil_div(parameters.cols, most_block_threads)}, most_block_threads,
                    reduction_bytes, parameters),
          launch_of("transpose_codes", patches, row_threads, 0, parameters)};
}

std::vector<Launch> launches(const Norm& op, const Target& target) {
  const Pieces pieces = Pieces::of({op.x, op.residual, op.weight, op.bias, op.sum, op.out}, op.weight.cols);
  const NormTeams teams = teams_for(op.x, op.weight.cols, pieces, target);
  return {launch_of(pieces.kernel("norm"), {teams.blocks}, teams.threads, reduction_bytes,
                    NormParameters{teams.shape, view_of(op.x), view_of(op.residual), view_of(op.weight),
                                   view_of(op.bias), view_of(op.sum), view_of(op.out), view_of(op.stats),
                                   op.form.centered, op.form.epsilon})};
}

std::vector<Launch> launches(const NormBackward& op, const Target& target) {
  const int64_t width = op.weight.cols;
  const Pieces pieces = Pieces::of({op.x, op.weight, op.d_out, op.d_sum, op.d_x, op.workspace}, width);
  const NormTeams teams = teams_for(op.x, width, pieces, target);
  NormBackwardParameters parameters{teams.shape,       view_of(op.x),     view_of(op.weight),
                                    view_of(op.stats), view_of(op.d_out), view_of(op.d_sum),
                                    view_of(op.d_x),   op.form.centered};
  if (!op.d_weight && !op.d_bias)
    return {launch_of(pieces.kernel("frozen_norm_backward"), {teams.blocks}, teams.threads, reduction_bytes,
                      parameters)};

  // Each block leaves a row of partial sums, so there are no more than the card's registers hold at once.
  const int64_t resident = int64_t{norm_most_threads(target.wave) / teams.threads} * target.multiprocessors;
  const int64_t blocks = std::min({teams.blocks, resident, partial_sum_rows(teams.shape.groups)});
  const Tensor partials = partial_sums_in(op.workspace, blocks, width * (op.d_bias ? 2 : 1));
  const int64_t shared_bytes =
      reduction_bytes + teams.threads / teams.shape.team_threads * partials.cols * float_bytes;
  parameters.partials = view_of(partials);
  parameters.with_bias = bool(op.d_bias);
  parameters.sums_in_shared = shared_bytes <= target.shared_bytes;

  std::vector<Launch> result{
      launch_of(pieces.kernel("norm_backward"), {blocks}, teams.threads,
                parameters.sums_in_shared ? static_cast<int>(shared_bytes) : reduction_bytes, parameters)};
  if (op.d_weight) result.push_back(sum_columns(op.d_weight, partials.col_range(0, width), true));
  if (op.d_bias) result.push_back(sum_columns(op.d_bias, partials.col_range(width, width), true));
  return result;
}

}  // namespace hone::gpu
