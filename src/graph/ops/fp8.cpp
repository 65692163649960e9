#include "graph/ops/fp8.h"

#include "base/fp8.h"
#include "graph/graph.h"

namespace hone {

Fp8Matrix fp8_temporary(Graph& graph, int64_t rows, int64_t cols) {
  return {graph.temporary(DType::e4m3, rows, round_up(cols, fp8::row_step)),
          graph.temporary(DType::f32, 1, rows)};
}

}  // namespace hone
