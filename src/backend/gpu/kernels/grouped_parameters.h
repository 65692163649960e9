// What the portable kernels of the experts' products and the host agree on.
#pragma once

#include "backend/gpu/kernels/gemm_parameters.h"

namespace hone::gpu {

struct GroupedParameters {
  GemmParameters first;  // the first expert's product, as if it had all the rows
  const int* offsets;
  int experts;
};

// The rows of tiles that are set aside for the experts before one, whose first slot is `offset`. This leaves
// each enough, with at most one to spare, and takes no sum over the experts.
constexpr int tile_rows_before(int expert, int offset, int tile_height) {
  return std::min(offset, offset / tile_height + expert);
}

}  // namespace hone::gpu
