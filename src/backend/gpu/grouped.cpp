#include "backend/gpu/grouped.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/gpu/gemm.h"
#include "backend/gpu/hopper.h"
#include "backend/gpu/kernels/grouped_parameters.h"
#include "backend/gpu/matrix.h"
#include "backend/gpu/watchdog.h"

namespace hone::gpu {
namespace {

// Each of these takes `first`: the first expert's product, as if it had all the rows. An outer product is
// the one that transposes a.

GemmSize size_for_experts(const Matmul& first, int experts, const Target& target) {
  if (first.a.dtype == DType::f32) return GemmSize::large;
  const GemmTile large = gemm_tile(target.family, first.a.dtype, GemmSize::large);
  const int64_t share = first.a.rows / experts;
  const int64_t rows = first.form.transpose_a ? first.out.rows : share;
  const int64_t depth = first.form.transpose_a ? share : first.depth();
  const bool is_thin = std::min(rows, first.out.cols) <= large.rows / 2 || depth <= large.depth;
  return is_thin ? GemmSize::small : GemmSize::large;
}

// The grid, and the time of a block, are those of the worst offsets.
Launch portable_launch(const Matmul& first, const int* offsets, int experts, const Target& target) {
  const GemmSize size = size_for_experts(first, experts, target);
  const GemmTile tile = gemm_tile(target.family, first.a.dtype, size);
  const auto depth = static_cast<int>(first.depth());
  const GroupedParameters p{
      {matrix_of(first.a), matrix_of(first.b), result_of(first), depth, depth, nullptr, nullptr},
      offsets,
      experts};
  const int64_t down = first.form.transpose_a ? experts * ceil_div(first.out.rows, tile.rows)
                                              : tile_rows_before(experts, p.first.a.rows, tile.rows);
  return launch_of(fmt::format("grouped_{}_{}", name_of(size), form_in_name(first)),
                   {down * ceil_div(first.out.cols, tile.cols)}, tile.waves() * target.wave,
                   tile.shared_bytes(first.a.dtype), p,
                   {slow_seconds(2.0 * tile.rows * tile.cols * depth, first.a.dtype, target),
                    offsetof(GroupedParameters, first.first_block)});
}

Launch launch_for_experts(const Matmul& first, const Tensor& offsets, const Target& target) {
  const auto* bounds = reinterpret_cast<const int*>(offsets.data);
  const auto experts = static_cast<int>(offsets.cols - 1);
  if (hopper::takes({first}, target) && std::min(first.out.rows, first.out.cols) > loaded_rows)
    return hopper::grouped_product(first, bounds, experts, target);
  return portable_launch(first, bounds, experts, target);
}

}  // namespace

std::vector<Launch> launches(const GroupedMatmul& op, const Target& target) {
  const auto [turned, scale, accumulate] = op.form;
  const int64_t k = op.a.cols, n = op.out.cols;
  const Tensor b = matrix_of(op.b, 0, turned ? n : k, turned ? k : n);
  return {launch_for_experts({op.a, b, op.bias, op.out, {}, {false, turned, scale, accumulate}}, op.offsets,
                             target)};
}

std::vector<Launch> launches(const GroupedOuterProduct& op, const Target& target) {
  const Tensor out = matrix_of(op.out, 0, op.a.cols, op.b.cols);
  return {launch_for_experts({op.a, op.b, {}, out, {}, {true, false, op.scale, op.accumulate}}, op.offsets,
                             target)};
}

}  // namespace hone::gpu
