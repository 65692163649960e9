// The host code of an op is a pure function from the bound op and a Target to a list of these values.
#pragma once

#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "backend/gpu/kernels/view.h"
#include "backend/gpu/target.h"
#include "graph/tensor.h"

namespace hone::gpu {

// In blocks, and never empty. x times the threads of a block stays below 2^32, and y and z within
// most_blocks_yz.
struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
};

// What lets watchdog.h cut a launch along x.
struct SlowBlocks {
  double seconds = 0;         // for the slowest; 0 for a kernel that only streams through memory
  size_t first_block_at = 0;  // the offset of an unsigned parameter that the kernel adds to block_x()
};

// Launches run one after another, and each sees all that the earlier ones wrote.
struct Launch {
  std::string kernel;
  Grid grid;
  int threads = 0;       // whole waves
  int shared_bytes = 0;  // up to Target::shared_bytes
  std::vector<std::byte> parameters;
  SlowBlocks slow_blocks = {};

  // For Hopper.
  int tensor_maps = 0;  // the parameters start with this many
  int cluster_blocks = 1;
};

template <typename Parameters>
Launch launch_of(std::string kernel, Grid grid, int threads, int shared_bytes, const Parameters& parameters,
                 SlowBlocks slow_blocks = {}) {
  static_assert(std::is_trivially_copyable_v<Parameters>);
  const auto bytes = std::as_bytes(std::span(&parameters, 1));
  return {std::move(kernel), grid, threads, shared_bytes, {bytes.begin(), bytes.end()}, slow_blocks};
}

inline View view_of(const Tensor& tensor) { return tensor ? View{tensor.data, tensor.stride} : View{}; }

inline int* ints_of(const Tensor& tensor) { return static_cast<int*>(view_of(tensor).data); }
inline float* floats_of(const Tensor& tensor) { return static_cast<float*>(view_of(tensor).data); }

// Whether every row starts on a multiple of `bytes`. An absent tensor's do.
inline bool rows_are_aligned(const Tensor& tensor, int64_t bytes = 16) {
  if (!tensor) return true;
  return reinterpret_cast<uintptr_t>(tensor.data) % bytes == 0 &&
         (tensor.rows == 1 || tensor.stride * size_of(tensor.dtype) % bytes == 0);
}

// As the names of kernels spell an element type.
inline std::string suffix_of(DType type) {
  return type == DType::bf16 ? "_bf16" : type == DType::e4m3 ? "_e4m3" : "_f32";
}

}  // namespace hone::gpu
