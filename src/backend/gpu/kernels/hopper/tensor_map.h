// What Hopper's copy engine knows of a tensor. Host code includes this file too.
#pragma once

#include "base/dtype.h"

namespace hone::gpu {

// Boxes are this wide. In shared memory, the 16-byte chunks of a box's row r trade places by XOR with r % 8.
constexpr int box_bytes = 128;

// The rows of a box that is loaded, which are a warpgroup's; and of one that is stored, which are a warp's.
constexpr int loaded_rows = 64;
constexpr int stored_rows = 16;

// Rows of heads. Outside them it reads as zero, and nothing is written. NVIDIA's driver replaces these fields
// with an encoding of its own, so kernels use only the address.
struct alignas(64) TensorMap {
  void* data;  // null if it is not used
  int64_t stride, head_stride;
  int rows, heads, width;
  int box_rows;
  DType type;
  char room[64];
};
static_assert(sizeof(TensorMap) == 128);

struct BoxCorner {
  int row, head, col;
};

}  // namespace hone::gpu
