// How the CPU's kernels share out their work, and the little memory that each thread keeps for it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "graph/tensor.h"

namespace hone::cpu {

// A parallel_for whose body takes denormal numbers for zero. The tails of a softmax and Adam's second
// moments are full of them, and each can cost an x86 core over a hundred cycles.
void spread(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

// Elements enough to be worth handing to another thread. It is a multiple of every vector's length.
constexpr int64_t least_work = 8192;

// Calls body(row) for each of `rows` rows of `cols` elements, in parallel.
void for_each_row(int64_t rows, int64_t cols, const std::function<void(int64_t)>& body);

// Calls body(row, first, end) on runs of columns that together cover the tensor, in parallel.
void for_each_run(const Tensor& shape, const std::function<void(int64_t, int64_t, int64_t)>& body);

Tensor matrix_at(void* data, DType type, int64_t rows, int64_t cols, int64_t stride);

template <typename T>
T* row_of(const Tensor& tensor, int64_t row) {
  return reinterpret_cast<T*>(tensor.data + row * tensor.stride * size_of(tensor.dtype));
}

// A block that a kernel keeps from call to call, as a thread_local. It grows with the size of a tile or
// the width of a head, never with the size of a batch.
class Scratch {
 public:
  // Aligned to a cache line. What it held before is lost.
  template <typename T = float>
  T* take(int64_t count) {
    const size_t needed = count * sizeof(T) / sizeof(Line) + 1;
    if (lines_.size() < needed) lines_ = std::vector<Line>(needed);
    return reinterpret_cast<T*>(lines_.data());
  }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> lines_;
};

// Bytes enough for all of one thread's Scratch blocks.
constexpr int64_t scratch_margin = 16 << 20;

}  // namespace hone::cpu
