// GPU kernels include this file too.
#pragma once

namespace hone {

// How the rows of a sparse table are updated.
enum class RowRule : int {
  sgd,
  adagrad,
  rowwise_adagrad,  // with one sum for each row, of the means of its squares
  adam,             // as PyTorch's SparseAdam: a row's moments stand still while it is not used
};

// A GPU sums a row's gradient in chunks of this many uses, so that a popular row is not one long chain.
constexpr int row_chunk = 64;

// And it sorts by digits of up to 8 bits, in at most this many tiles.
constexpr int sort_digits = 256;
constexpr int most_sort_tiles = 4096;

}  // namespace hone
