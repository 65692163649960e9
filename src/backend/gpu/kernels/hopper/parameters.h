// What Hopper's kernels and the host agree on. A block has one multiprocessor to itself, and stays until all
// tiles are done: one warp feeds its shared memory, and two warpgroups multiply.
#pragma once

#include "backend/gpu/kernels/attention_parameters.h"
#include "backend/gpu/kernels/hopper/tensor_map.h"

namespace hone::gpu {

constexpr int group_threads = 128;
constexpr int working_groups = 2;
constexpr int hopper_threads = (working_groups + 1) * group_threads;
constexpr int hopper_tile_rows = working_groups * loaded_rows;
constexpr int hopper_shared_bytes = 227 << 10;

constexpr int most_updates = 3;

struct HopperGemmParameters {
  // That of the result; then a and b of the product, and of each update.
  TensorMap maps[1 + 2 * (1 + most_updates)];
  Result result;
  int depth;
  const float *a_scales, *b_scales;  // with e4m3

  // Products in bf16 that add to some of the columns.
  struct Update {
    int first_col, cols, depth;
  } updates[most_updates];
  int update_count;
  bool turns_update_b;
  float update_scale, scale_over_updates;

  int cluster_blocks;  // 1 or 2
};

// `result` and `depth` are those of the first expert, as if it had all the slots.
struct HopperGroupedParameters {
  TensorMap maps[3];  // of the result, a and b
  Result result;
  int depth;
  const int* offsets;
  int experts, slots;
  int cluster_blocks;
};

// The operands are in the order of attention_backward.h: scoring and then mixing, of the rows and then of the
// columns. The forward pass has no mixing rows, and only the last has two results.
struct HopperAttentionParameters {
  TensorMap maps[6];
  AttentionBackwardParameters backward;
  Result results[2];
};

}  // namespace hone::gpu
