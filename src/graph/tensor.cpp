#include "graph/tensor.h"

#include "base/error.h"

namespace hone {
namespace {

Tensor advanced(Tensor tensor, int64_t elements) {
  tensor.offset += elements;
  if (tensor.data != nullptr) tensor.data += elements * size_of(tensor.dtype);
  return tensor;
}

}  // namespace

Tensor Tensor::col_range(int64_t first, int64_t count) const {
  expect(first >= 0 && count > 0 && first + count <= cols, "columns inside the tensor");
  Tensor view = advanced(*this, first);
  view.cols = count;
  return view;
}

Tensor Tensor::row_range(int64_t first, int64_t count) const {
  expect(first >= 0 && count > 0 && first + count <= rows, "rows inside the tensor");
  Tensor view = advanced(*this, first * stride);
  view.rows = count;
  return view;
}

Tensor Tensor::as_one_row() const {
  expect(is_dense(), "a dense tensor");
  Tensor view = *this;
  view.cols = view.stride = size();
  view.rows = 1;
  return view;
}

}  // namespace hone
