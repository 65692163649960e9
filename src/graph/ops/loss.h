#pragma once

#include "graph/tensor.h"

namespace hone {

class Gradients;

// losses[i] = -log softmax(logits[i])[labels[i]]. The columns from `classes` on are padding, and stay out
// of the softmax. A row with a negative label has a loss and a log sum of 0, whatever its logits hold.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  Tensor logits;
  Tensor labels;            // i32 [rows, 1]
  Tensor losses, log_sums;  // f32 [rows, 1], dense
  int64_t classes = 0;

  Operands operands() { return {reads(logits), reads(labels), writes(losses), writes(log_sums)}; }
  void backward(Gradients& gradients) const;
};

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, int64_t classes);

// Turns the logits into their gradient in place, which is 0 in the padding and in rows with no label.
struct CrossEntropyBackward {
  static constexpr const char* name = "cross_entropy_backward";
  Tensor logits, labels, log_sums;
  Tensor d_losses;  // f32 [rows, 1], dense
  int64_t classes = 0;

  Operands operands() { return {updates(logits), reads(labels), reads(log_sums), reads(d_losses)}; }
};

// Binary cross entropy, and its gradient times `weight`. A negative label gives 0 for both. All are dense
// columns of f32, and `weight` is a scalar.
struct Logistic {
  static constexpr const char* name = "logistic";
  Tensor logits, labels, weight, losses, d_logits;

  Operands operands() {
    return {reads(logits), reads(labels), reads(weight), writes(losses), writes(d_logits)};
  }
};
Logistic logistic(const Tensor& logits, const Tensor& labels, const Tensor& weight);

}  // namespace hone
