// What the files of the reference share.
#pragma once

#include <cstring>

#include "base/fp8.h"
#include "graph/op.h"
#include "graph/place.h"

namespace hone::reference {

template <typename T>
T& element(const Tensor& tensor, int64_t row, int64_t col) {
  return reinterpret_cast<T*>(tensor.data)[row * tensor.stride + col];
}

// An absent tensor reads as 0, and ignores what is written.
inline double get(const Tensor& tensor, int64_t row, int64_t col) {
  if (!tensor) return 0;
  if (tensor.dtype == DType::u8) return element<uint8_t>(tensor, row, col);
  if (tensor.dtype == DType::i32) return element<int32_t>(tensor, row, col);
  if (tensor.dtype == DType::e4m3) return fp8::decode(element<uint8_t>(tensor, row, col));
  return tensor.dtype == DType::f32 ? element<float>(tensor, row, col)
                                    : from_bf16(element<uint16_t>(tensor, row, col));
}

inline void set(const Tensor& tensor, int64_t row, int64_t col, double value) {
  if (!tensor) return;
  if (tensor.dtype == DType::f32) {
    element<float>(tensor, row, col) = static_cast<float>(value);
  } else if (tensor.dtype == DType::u8) {
    element<uint8_t>(tensor, row, col) = static_cast<uint8_t>(value);
  } else if (tensor.dtype == DType::e4m3) {
    element<uint8_t>(tensor, row, col) = fp8::encode(static_cast<float>(value));
  } else {
    element<uint16_t>(tensor, row, col) = to_bf16(static_cast<float>(value));
  }
}

inline void set_stochastic(const Tensor& tensor, int64_t row, int64_t col, double value, random::Key bits) {
  set(tensor, row, col,
      tensor.dtype == DType::bf16 ? from_bf16(to_bf16_stochastic(static_cast<float>(value), bits)) : value);
}

inline int index_at(const Tensor& index, int64_t row) { return element<int32_t>(index, row, 0); }
inline random::Key key_in(const Tensor& key) { return element<random::Key>(key, 0, 0); }

inline Place place_at(const Tensor& places, int64_t token) {
  Place place{};
  std::memcpy(&place, &element<int32_t>(places, token, 0), sizeof(place));
  return place;
}

template <typename Body>
void for_each_element(const Tensor& tensor, const Body& body) {
  for (int64_t row = 0; row < tensor.rows; ++row) {
    for (int64_t col = 0; col < tensor.cols; ++col) body(row, col);
  }
}

void run(const Matmul& op);
void run(const UpdatedMatmul& op);
void run(const LowRankBackward& op);
void run(const ColumnSum& op);
void run(const Gather& op);
void run(const Scatter& op);
void run(const Add& op);
void run(const Copy& op);
void run(const Fill& op);
void run(const FillNormal& op);
void run(const Accumulate& op);
void run(const Dropout& op);

void run(const SumSquares& op);
void run(const OptimizerStep& op);

void run(const Dequantize& op);
void run(const Quantize& op);
void run(const Transpose& op);
void run(const Transfer& op);
void run(const Await& op);
void run(const AwaitCollective& op);
void run(const Collective& op);

void run(const Attention& op);
void run(const AttentionBackward& op);
void run(const SplitLatent& op);
void run(const SplitLatentBackward& op);

void run(const Route& op);
void run(const RouteBackward& op);
void run(const Spread& op);
void run(const Combine& op);
void run(const GroupedMatmul& op);
void run(const GroupedOuterProduct& op);

void run(const ClampedSwiglu& op);
void run(const ClampedSwigluBackward& op);
void run(const Convolution& op);
void run(const ConvolutionWeightBackward& op);
void run(const GroupNorm& op);
void run(const GroupNormBackward& op);
void run(const Modulate& op);
void run(const Patches& op);
void run(const RunSums& op);
void run(const Softmax& op);
void run(const SortTaps& op);
void run(const Upsample& op);

void run(const Norm& op);
void run(const NormBackward& op);
void run(const Rope& op);
void run(const Activation& op);
void run(const ActivationBackward& op);
void run(const CrossEntropy& op);
void run(const CrossEntropyBackward& op);
void run(const Logistic& op);

void run(const SumBags& op);
void run(const SortUses& op);
void run(const RowNorms& op);
void run(const RowStep& op);

}  // namespace hone::reference
