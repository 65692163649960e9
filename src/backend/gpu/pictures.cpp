#include "backend/gpu/kernels/picture_parameters.h"
#include "backend/gpu/rows.h"
#include "base/error.h"

namespace hone::gpu {
namespace {

RunShape run_shape(const Tensor& x, int64_t runs, const Tensor& partials) {
  if (partials.rows > most_blocks_yz) refuse("{} pictures are more than the GPU can take at once", runs);
  return {view_of(partials), static_cast<int>(x.rows / runs), static_cast<int>(partials.rows / runs),
          static_cast<int>(x.cols)};
}

template <typename Parameters>
Launch sum_parts_of_runs(const std::string& name, Pieces pieces, const Tensor& partials,
                         const Parameters& parameters) {
  return launch_of(
      pieces.kernel(name), {ceil_div(partials.cols / 2, columns_pieces * pieces.elements()), partials.rows},
      row_threads, 2 * row_threads * pieces.elements() * static_cast<int>(sizeof(float)), parameters);
}

// Both directions sum each column, turn the sums into figures for its group, and then go over x again.
template <typename AnyOp>
std::vector<Launch> group_norm_launches(const AnyOp& op, const Tensor& out, const Tensor& d_out,
                                        const Tensor& means, const Target& target) {
  const Tensor& x = op.x;
  const Pieces pieces = Pieces::of({x, op.weight, op.bias, op.stats, d_out, out, means}, x.cols);
  const GroupNormParameters p{Extent(),
                              run_shape(x, op.form.runs, op.partials),
                              view_of(x),
                              view_of(op.weight),
                              view_of(op.bias),
                              view_of(op.stats),
                              view_of(d_out),
                              view_of(out),
                              view_of(op.totals),
                              view_of(means),
                              static_cast<int>(x.cols / op.form.groups),
                              op.form.epsilon,
                              op.form.silu};
  GroupNormParameters of_groups = p;
  if (means) of_groups.stats = p.means;
  return {sum_parts_of_runs(std::string(AnyOp::name) + "_sums", pieces, op.partials, p),
          sum_columns(op.totals, op.partials, false),
          over("group_norm_stats", {x.dtype, false}, op.form.runs, x.cols, target, of_groups).front(),
          over(AnyOp::name, pieces, x.rows, x.cols, target, p).front()};
}

}  // namespace

std::vector<Launch> launches(const Patches& op, const Target& target) {
  return over("patches", Pieces::of({op.x, op.out}, op.x.cols), op.out.rows, op.x.cols, target,
              PatchesParameters{Extent(), view_of(op.x), view_of(op.out), op.form, op.first,
                                static_cast<int>(op.x.cols), op.backwards});
}

std::vector<Launch> launches(const SortTaps& op, const Target& target) {
  return over("sort_taps", {op.weight.dtype, false}, op.weight.rows, op.inputs(), target,
              SortTapsParameters{Extent(), view_of(op.weight), op.sorted.data, op.output_step(),
                                 op.tap_step(), op.taps, op.way == SortTaps::Way::back});
}

std::vector<Launch> launches(const Upsample& op, const Target& target) {
  return over("upsample", {op.small, op.large}, target,
              UpsampleParameters{Extent(), view_of(op.small), view_of(op.large), op.frames, op.backwards});
}

std::vector<Launch> launches(const Softmax& op, const Target& /*target*/) {
  return {launch_of("softmax", {op.x.rows}, row_threads, reduction_bytes,
                    SoftmaxParameters{view_of(op.x), typed_view_of(op.out), static_cast<int>(op.x.cols)})};
}

std::vector<Launch> launches(const Modulate& op, const Target& target) {
  const auto& [scale, shift, residual, offset] = op.by;
  return over("modulate", {op.x, scale, shift, residual, op.out}, target,
              ModulateParameters{Extent(), view_of(op.x), view_of(scale), view_of(shift), view_of(residual),
                                 view_of(op.out), static_cast<int>(op.run_rows()), scale ? offset : 1});
}

std::vector<Launch> launches(const RunSums& op, const Target& /*target*/) {
  const int64_t cols = op.a.cols;
  std::vector<Launch> all{sum_parts_of_runs(
      "run_sums", Pieces::of({op.a, op.b}, cols), op.partials,
      RunSumsParameters{run_shape(op.a, op.runs(), op.partials), view_of(op.a), view_of(op.b)})};
  if (op.sums) all.push_back(sum_columns(op.sums, op.partials.col_range(0, cols), false));
  if (op.products) all.push_back(sum_columns(op.products, op.partials.col_range(cols, cols), false));
  return all;
}

std::vector<Launch> launches(const GroupNorm& op, const Target& target) {
  return group_norm_launches(op, op.out, {}, {}, target);
}

std::vector<Launch> launches(const GroupNormBackward& op, const Target& target) {
  std::vector<Launch> all = group_norm_launches(op, op.d_x, op.d_out, op.means, target);
  if (op.d_bias) all.push_back(sum_columns(op.d_bias, op.totals.col_range(0, op.x.cols), true));
  if (op.d_weight) all.push_back(sum_columns(op.d_weight, op.totals.col_range(op.x.cols, op.x.cols), true));
  return all;
}

}  // namespace hone::gpu
