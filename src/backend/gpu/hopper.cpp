#include "backend/gpu/hopper.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/gpu/matrix.h"

namespace hone::gpu::hopper {
namespace {

static_assert(most_updates == most_joined_modules);

bool are_mappable(std::initializer_list<Tensor> tensors, int heads = 1) {
  return std::ranges::all_of(tensors, [&](const Tensor& tensor) { return matrix_of(tensor, heads).aligned; });
}

TensorMap map_of(const Matrix& matrix, DType type, int width, int box_rows = loaded_rows) {
  const int64_t stride = matrix.rows == 1 ? matrix.cols : matrix.view.stride;
  return {matrix.view.data, stride, width, matrix.rows, matrix.cols / width, width, box_rows, type, {}};
}

TensorMap map_of(const Tensor& factor) {
  return map_of(matrix_of(factor), factor.dtype, static_cast<int>(factor.cols));
}

TensorMap map_of(const Result& result, int width) {
  return result.is_f32 ? TensorMap{} : map_of(result.out, DType::bf16, width, stored_rows);
}

// Each expert's matrix is a head.
TensorMap stack_map(TensorMap first, int experts) {
  first.heads = experts;
  first.head_stride = first.rows * first.stride;
  return first;
}

// Head h is a window of as many rows as the tensor has, which ends just before its row h. So an expert's
// slots are the last rows of some head, and the copy engine stops after them. No box starts before the tensor
// does.
TensorMap slots_map(TensorMap whole) {
  whole.data = static_cast<std::byte*>(whole.data) - whole.rows * whole.stride * size_of(whole.type);
  whole.heads = whole.rows + 1;
  whole.head_stride = whole.stride;
  return whole;
}

template <typename Parameters>
Launch launch_with_maps(std::string kernel, int64_t blocks, const Parameters& parameters) {
  static_assert(offsetof(Parameters, maps) == 0);
  Launch launch = launch_of(std::move(kernel), {blocks}, hopper_threads, hopper_shared_bytes, parameters);
  launch.tensor_maps = std::size(parameters.maps);
  return launch;
}

}  // namespace

bool takes(const UpdatedMatmul& op, const Target& target) {
  const Matmul& base = op.base;
  const auto takes_update = [](const Matmul& update) {
    return are_mappable({update.a, update.b, update.out}) && update.form.scale != 0;
  };
  return target.extras.is_hopper && base.a.dtype != DType::f32 &&
         !(base.form.transpose_a && base.form.transpose_b) && are_mappable({base.a, base.b, base.out}) &&
         std::ranges::all_of(op.updates, takes_update);
}

// A few queries, as in decoding, would leave most of a tile empty.
bool takes(const Attention& op, const Target& target) {
  return target.extras.is_hopper && op.q.dtype == DType::bf16 && !op.key && !op.terms.slopes &&
         op.q.rows >= loaded_rows && op.value_width() == op.width() &&
         are_mappable({op.q, op.out}, op.form.heads) && are_mappable({op.k, op.v}, op.form.kv_heads);
}

bool takes(const AttentionBackward& op, const Target& target) {
  return takes(op.forward, target) && are_mappable({op.d_out, op.d_q}, op.forward.form.heads) &&
         are_mappable({op.d_k, op.d_v}, op.forward.form.kv_heads);
}

Launch product(const UpdatedMatmul& op, bool is_broad, const Target& target) {
  const Matmul& base = op.base;
  const int64_t down = ceil_div(base.out.rows, hopper_tile_rows);
  const int pair = target.has_clusters && (down % 2 == 0 || down > 8) ? 2 : 1;
  HopperGemmParameters p{.result = result_of(base),
                         .depth = static_cast<int>(base.depth()),
                         .a_scales = floats_of(base.a_scales),
                         .b_scales = floats_of(base.b_scales),
                         .update_scale = 1,
                         .cluster_blocks = pair};
  p.maps[0] = map_of(p.result, p.result.out.cols);
  TensorMap* next = p.maps + 1;
  for (const Matmul& part : op.parts()) {
    *next++ = map_of(part.a);
    *next++ = map_of(part.b);
  }
  for (const Matmul& update : op.updates) {
    p.updates[p.update_count++] = {static_cast<int>(update.out.offset - base.out.offset),
                                   static_cast<int>(update.out.cols), static_cast<int>(update.depth())};
    p.turns_update_b = !update.form.transpose_b;
    p.update_scale = update.form.scale;
  }
  p.scale_over_updates = base.form.scale / p.update_scale;

  const int64_t tiles = round_up(down, pair) * ceil_div(base.out.cols, is_broad ? 256 : 128);
  Launch launch =
      launch_with_maps(fmt::format("gemm_{}_{}", is_broad ? "broad" : "square", form_in_name(base)),
                       std::min<int64_t>(tiles, target.multiprocessors / pair * pair), p);
  launch.cluster_blocks = pair;
  return launch;
}

Launch grouped_product(const Matmul& first, const int* offsets, int experts, const Target& target) {
  const bool is_outer = first.form.transpose_a;
  const int pair = target.has_clusters ? 2 : 1;
  const Result result = result_of(first);
  const TensorMap out = map_of(result, result.out.cols), b = map_of(first.b);
  const HopperGroupedParameters p{
      .maps = {is_outer ? stack_map(out, experts) : slots_map(out), slots_map(map_of(first.a)),
               is_outer ? slots_map(b) : stack_map(b, experts)},
      .result = result,
      .depth = static_cast<int>(first.depth()),
      .offsets = offsets,
      .experts = experts,
      .slots = static_cast<int>(first.a.rows),
      .cluster_blocks = pair};
  Launch launch =
      launch_with_maps("grouped_broad_" + form_in_name(first), target.multiprocessors / pair * pair, p);
  launch.cluster_blocks = pair;
  return launch;
}

Launch attention(const std::string& kernel, Pass pass, const AttentionBackwardParameters& parameters,
                 const Target& target) {
  const AttentionParameters& forward = parameters.forward;
  const auto map = [&](const Matrix& matrix) { return map_of(matrix, DType::bf16, forward.width); };
  HopperAttentionParameters p{.maps = {map(forward.q), {}, map(forward.k), map(forward.v)},
                              .backward = parameters,
                              .results = {{.out = forward.out}}};
  if (pass != Pass::forward) {
    p.maps[1] = map(parameters.d_out);
    p.results[0] = parameters.d_q;
  }
  if (pass == Pass::key_gradient) {
    std::swap_ranges(p.maps, p.maps + 2, p.maps + 2);
    p.results[0] = parameters.d_k;
    p.results[1] = parameters.d_v;
    p.maps[5] = map_of(p.results[1], forward.width);
  }
  p.maps[4] = map_of(p.results[0], forward.width);
  return launch_with_maps(
      kernel, std::min(forward.schedule.strips * forward.schedule.strip_tiles, target.multiprocessors), p);
}

}  // namespace hone::gpu::hopper
