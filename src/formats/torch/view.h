// A tensor as PyTorch keeps it: sizes and strides, on a storage that others may share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace hone::torch {

struct View {
  // Whether every element lies in the storage, and their count is far from overflowing. The other functions
  // need that.
  [[nodiscard]] bool is_sound() const;

  [[nodiscard]] int64_t bytes() const;

  // Whether the elements follow each other, row by row. They are then in_place().
  [[nodiscard]] bool is_dense() const;
  [[nodiscard]] std::span<const std::byte> in_place() const;
  [[nodiscard]] std::vector<std::byte> dense_copy() const;

  std::span<const std::byte> storage;
  int64_t element_bytes = 1;
  int64_t offset = 0;  // in elements, as the strides are; no number is negative
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

}  // namespace hone::torch
