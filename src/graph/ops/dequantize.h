#pragma once

#include "graph/tensor.h"

namespace hone {

// How a matrix is kept: as it is, in base/nf4.h's 4 bits with f32 scales or nested ones, or in
// base/mxfp4.h's.
enum class Packing : uint8_t { none, plain, nested, mxfp4 };

// out = the elements of a 4-bit tensor: each a product in fp32, rounded once.
struct Dequantize {
  static constexpr const char* name = "dequantize";
  Tensor packed;  // u8, one row, aligned to 16 bytes
  Tensor out;     // dense
  Packing packing = Packing::nested;

  Operands operands() { return {reads(packed), writes(out)}; }
};

}  // namespace hone
