// Every tensor is a matrix: a window of rows and columns on a buffer. A vector is one row, and an op
// that needs more axes, such as heads, splits the columns itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/dtype.h"

namespace hone {

class Graph;

struct Tensor {
  DType dtype = DType::f32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  // elements from one row to the next

  // Where it is, while a graph is built and planned: `offset` elements into a buffer of `graph`.
  Graph* graph = nullptr;
  int buffer = -1;
  int64_t offset = 0;

  // Where it is once a program is bound to memory: the device's address of its first element.
  std::byte* data = nullptr;

  // A default-made tensor stands for an optional operand that is absent.
  explicit operator bool() const { return rows > 0; }

  [[nodiscard]] int64_t size() const { return rows * cols; }
  [[nodiscard]] int64_t bytes() const { return size() * size_of(dtype); }
  [[nodiscard]] bool is_dense() const { return stride == cols || rows == 1; }

  // From the first element to the end of the last.
  [[nodiscard]] int64_t extent_bytes() const { return ((rows - 1) * stride + cols) * size_of(dtype); }

  bool operator==(const Tensor&) const = default;

  [[nodiscard]] Tensor col_range(int64_t first, int64_t count) const;
  [[nodiscard]] Tensor row_range(int64_t first, int64_t count) const;
  [[nodiscard]] Tensor as_one_row() const;  // of a dense one
};

// How an op uses an operand. `write` sets every element without reading it; `scratch` holds nothing of
// value before the op or after it.
enum class Access : uint8_t { read, write, update, scratch };

constexpr bool changes(Access access) { return access == Access::write || access == Access::update; }

struct Operand {
  Tensor* tensor;
  Access access;
};
using Operands = std::vector<Operand>;

inline Operand reads(Tensor& tensor) { return {&tensor, Access::read}; }
inline Operand writes(Tensor& tensor) { return {&tensor, Access::write}; }
inline Operand updates(Tensor& tensor) { return {&tensor, Access::update}; }
inline Operand scratches(Tensor& tensor) { return {&tensor, Access::scratch}; }
inline Operand writes_or_adds(Tensor& tensor, bool adds) { return adds ? updates(tensor) : writes(tensor); }

}  // namespace hone
