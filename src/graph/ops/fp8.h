// The ops that make the factors of products in FP8 (base/fp8.h).
#pragma once

#include "graph/tensor.h"

namespace hone {

struct Fp8Matrix {
  Tensor codes;   // e4m3, dense and aligned; each row is padded to a multiple of fp8::row_step
  Tensor scales;  // f32 [1, rows]
};

// Temporaries for a matrix of this shape, before its padding.
Fp8Matrix fp8_temporary(Graph& graph, int64_t rows, int64_t cols);

// Each row of x, which is bf16, gets the least scale that holds it. The rows are tokens, so a token's codes
// depend on no other.
struct Quantize {
  static constexpr const char* name = "quantize";
  Tensor x;
  Fp8Matrix out;

  Operands operands() { return {reads(x), writes(out.codes), writes(out.scales)}; }
};

// The transpose of the first columns of x, as many as `out` has rows. Scales cannot vary along a product's
// depth, so all get the largest of x's.
struct Transpose {
  static constexpr const char* name = "transpose";
  Fp8Matrix x, out;

  Operands operands() { return {reads(x.codes), reads(x.scales), writes(out.codes), writes(out.scales)}; }
};

}  // namespace hone
