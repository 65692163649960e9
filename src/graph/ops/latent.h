// The keys and values of latent attention.
#pragma once

#include "graph/tensor.h"

namespace hone {

class Gradients;

// Each head of `both` is the start of its key, and then its value. Every key ends with the `shared` channels.
struct SplitLatent {
  static constexpr const char* name = "split_latent";
  Tensor both, shared, k, v;
  int heads;

  Operands operands() { return {reads(both), reads(shared), writes(k), writes(v)}; }
  void backward(Gradients& gradients) const;
};

struct KeysAndValues {
  Tensor k, v;
};

KeysAndValues split_latent(const Tensor& both, const Tensor& shared, int heads, int64_t value_width);

struct SplitLatentBackward {
  static constexpr const char* name = "split_latent_backward";
  Tensor d_k, d_v, d_both, d_shared;
  int heads;

  Operands operands() { return {reads(d_k), reads(d_v), writes(d_both), writes(d_shared)}; }
};

}  // namespace hone
