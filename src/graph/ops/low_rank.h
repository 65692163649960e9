// LoRA's thin products, joined with those that pass over the same memory. Each op here means its `parts`, one
// after another, and a back end may run just those. plan/products.h makes them.
#pragma once

#include <vector>

#include "graph/ops/matmul.h"

namespace hone {

// As many as share an input in a model: q, k and v.
constexpr int most_joined_modules = 3;

// A product, and then updates that add to columns of its result. They have one scale and one form, no bias,
// and no transposed a.
struct UpdatedMatmul {
  static constexpr const char* name = "updated_matmul";
  Matmul base;
  std::vector<Matmul> updates;

  Operands operands();
  [[nodiscard]] std::vector<Matmul> parts() const;
  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes() const;
};

// Both gradients of some updates y += low up^T, which have one rank and are independent of each other.
struct LowRankBackward {
  static constexpr const char* name = "low_rank_backward";
  struct Module {
    Matmul d_low;  // d_y up
    Matmul d_up;   // d_y^T low
  };
  std::vector<Module> modules;
  Tensor workspace;

  Operands operands();
  [[nodiscard]] std::vector<Matmul> parts() const;
  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes() const;
  [[nodiscard]] int64_t wanted_workspace() const;  // in floats
};

}  // namespace hone
