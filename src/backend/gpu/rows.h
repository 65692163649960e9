// The launches of every op that is bound by memory: all but products and attention.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "backend/gpu/kernels/row_parameters.h"
#include "backend/gpu/launch.h"
#include "graph/op.h"

namespace hone::gpu {

// elementwise.cpp
std::vector<Launch> launches(const Accumulate& op, const Target& target);
std::vector<Launch> launches(const Activation& op, const Target& target);
std::vector<Launch> launches(const ActivationBackward& op, const Target& target);
std::vector<Launch> launches(const Add& op, const Target& target);
std::vector<Launch> launches(const ClampedSwiglu& op, const Target& target);
std::vector<Launch> launches(const ClampedSwigluBackward& op, const Target& target);
std::vector<Launch> launches(const Combine& op, const Target& target);
std::vector<Launch> launches(const Copy& op, const Target& target);
std::vector<Launch> launches(const CrossEntropyBackward& op, const Target& target);
std::vector<Launch> launches(const Dequantize& op, const Target& target);
std::vector<Launch> launches(const Dropout& op, const Target& target);
std::vector<Launch> launches(const Fill& op, const Target& target);
std::vector<Launch> launches(const FillNormal& op, const Target& target);
std::vector<Launch> launches(const Gather& op, const Target& target);
std::vector<Launch> launches(const Logistic& op, const Target& target);
std::vector<Launch> launches(const OptimizerStep& op, const Target& target);
std::vector<Launch> launches(const Rope& op, const Target& target);
std::vector<Launch> launches(const Scatter& op, const Target& target);
std::vector<Launch> launches(const SplitLatent& op, const Target& target);
std::vector<Launch> launches(const SplitLatentBackward& op, const Target& target);

// bags.cpp
std::vector<Launch> launches(const RowNorms& op, const Target& target);
std::vector<Launch> launches(const RowStep& op, const Target& target);
std::vector<Launch> launches(const SortUses& op, const Target& target);
std::vector<Launch> launches(const SumBags& op, const Target& target);

// pictures.cpp
std::vector<Launch> launches(const GroupNorm& op, const Target& target);
std::vector<Launch> launches(const GroupNormBackward& op, const Target& target);
std::vector<Launch> launches(const Modulate& op, const Target& target);
std::vector<Launch> launches(const Patches& op, const Target& target);
std::vector<Launch> launches(const RunSums& op, const Target& target);
std::vector<Launch> launches(const Softmax& op, const Target& target);
std::vector<Launch> launches(const SortTaps& op, const Target& target);
std::vector<Launch> launches(const Upsample& op, const Target& target);

// routing.cpp
std::vector<Launch> launches(const Route& op, const Target& target);
std::vector<Launch> launches(const RouteBackward& op, const Target& target);
std::vector<Launch> launches(const Spread& op, const Target& target);

// reductions.cpp
std::vector<Launch> launches(const ColumnSum& op, const Target& target);
std::vector<Launch> launches(const CrossEntropy& op, const Target& target);
std::vector<Launch> launches(const Norm& op, const Target& target);
std::vector<Launch> launches(const NormBackward& op, const Target& target);
std::vector<Launch> launches(const Quantize& op, const Target& target);
std::vector<Launch> launches(const SumSquares& op, const Target& target);
std::vector<Launch> launches(const Transpose& op, const Target& target);

// Which of an op's four kernels runs.
struct Pieces {
  DType dtype;
  bool wide;

  // Wide if the rows of all `tensors` are aligned, and made of runs of `run` columns that are whole pieces.
  // The type is that of the first.
  static Pieces of(std::initializer_list<Tensor> tensors, int64_t run = 0) {
    Pieces pieces{tensors.begin()->dtype, true};
    pieces.wide = run % pieces.elements() == 0;
    for (const Tensor& tensor : tensors) pieces.wide = pieces.wide && rows_are_aligned(tensor, piece_bytes);
    return pieces;
  }

  [[nodiscard]] int elements() const { return wide ? static_cast<int>(piece_bytes / size_of(dtype)) : 1; }
  [[nodiscard]] std::string kernel(const std::string& name) const {
    return name + suffix_of(dtype) + (wide ? "" : "_narrow");
  }
};

inline TypedView typed_view_of(const Tensor& tensor) { return {view_of(tensor), tensor.dtype == DType::f32}; }

// One launch for the whole pieces of each row, and another for the columns that are left, if any are.
template <typename Parameters>
std::vector<Launch> over(const std::string& name, Pieces pieces, int64_t rows, int64_t cols,
                         const Target& target, Parameters parameters) {
  std::vector<Launch> result;
  int64_t first = 0;
  for (const Pieces& kind : {pieces, Pieces{pieces.dtype, false}}) {
    const int64_t count = (cols - first) / kind.elements();
    if (count == 0) continue;
    parameters.extent = {rows, first, count};
    // Blocks that come and go balance the load best. Past this many, each thread takes several pieces.
    const int64_t blocks =
        std::min(ceil_div(rows * count, row_threads), int64_t{128} * target.multiprocessors);
    result.push_back(launch_of(kind.kernel(name), {blocks}, row_threads, 0, parameters));
    first += count * kind.elements();
  }
  return result;
}

// Over the shape of the first of `tensors`, which are those that the kernel moves in pieces.
template <typename Parameters>
std::vector<Launch> over(const std::string& name, std::initializer_list<Tensor> tensors, const Target& target,
                         const Parameters& parameters) {
  return over(name, Pieces::of(tensors), tensors.begin()->rows, tensors.begin()->cols, target, parameters);
}

// Each row of `out` gets the sum of an equal run of the rows of x.
Launch sum_columns(const Tensor& out, const Tensor& x, bool accumulate);

}  // namespace hone::gpu
