#include "backend/gpu/matrix.h"

#include <algorithm>

#include "base/error.h"

namespace hone::gpu {

Matrix matrix_of(const Tensor& tensor, int heads) {
  // Kernels count in int, and look a tile or so beyond the edge.
  constexpr int64_t most = 1 << 30;
  if (tensor.rows > most || tensor.cols > most) {
    refuse("a matrix of {} by {} is too large for the GPU's kernels, which take {} rows or columns",
           tensor.rows, tensor.cols, most);
  }
  const bool is_whole_chunks = tensor.cols / heads * size_of(tensor.dtype) % chunk_bytes == 0;
  return {view_of(tensor), static_cast<int>(tensor.rows), static_cast<int>(tensor.cols),
          is_whole_chunks && rows_are_aligned(tensor, chunk_bytes)};
}

Result result_of(const Tensor& out, int heads) {
  return {.out = matrix_of(out, heads), .is_f32 = out.dtype == DType::f32, .scale = 1};
}

Result result_of(const Matmul& op) {
  Result result = result_of(op.out);
  result.out.aligned &= rows_are_aligned(op.bias, chunk_bytes);
  result.accumulate = op.form.accumulate;
  result.scale = op.form.scale;
  result.bias = view_of(op.bias);
  return result;
}

std::string form_in_name(const Matmul& op) {
  return std::string{op.form.transpose_a ? 't' : 'n', op.form.transpose_b ? 't' : 'n', '_'} +
         suffix_of(op.a.dtype).substr(1);
}

Tensor parts_of(const Tensor& out, int64_t count, const Tensor& workspace) {
  expect(count * out.size() <= workspace.size(), "room for the parts in the workspace");
  return {.dtype = DType::f32,
          .rows = count * out.rows,
          .cols = out.cols,
          .stride = out.cols,
          .data = workspace.data};
}

SumPartsParameters sum_of(const Tensor& parts, const Result& result) {
  return {floats_of(parts), static_cast<int>(parts.rows / result.out.rows), result};
}

Launch sum_parts(const std::vector<SumPartsParameters>& sums, DType type) {
  ManySums parameters{};
  expect(sums.size() <= std::size(parameters.sums), "few enough sums for one launch");
  std::ranges::copy(sums, parameters.sums);
  int64_t largest = 0;
  for (const SumPartsParameters& sum : sums)
    largest = std::max(largest, int64_t{sum.result.out.rows} * sum.result.out.cols);
  return launch_of("sum_parts" + suffix_of(type), {ceil_div(largest, sum_parts_threads), std::ssize(sums)},
                   sum_parts_threads, 0, parameters);
}

}  // namespace hone::gpu
