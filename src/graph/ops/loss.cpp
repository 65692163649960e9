#include "graph/ops/loss.h"

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, int64_t classes) {
  expect(labels.dtype == DType::i32 && labels.rows == logits.rows && labels.cols == 1,
         "a label for each row");
  expect(classes > 0 && classes <= logits.cols, "a logit for each class");
  Graph& graph = *logits.graph;
  const Tensor losses = graph.temporary(DType::f32, logits.rows, 1);
  graph.add(CrossEntropy{logits, labels, losses, graph.temporary_like(losses), classes});
  return losses;
}

void CrossEntropy::backward(Gradients& gradients) const {
  if (const Tensor d_losses = gradients.of(losses)) {
    logits.graph->add(CrossEntropyBackward{logits, labels, log_sums, d_losses, classes});
    gradients.pass(logits, logits);
  }
}

Logistic logistic(const Tensor& logits, const Tensor& labels, const Tensor& weight) {
  expect(logits.dtype == DType::f32 && logits.stride == 1 && labels.rows == logits.rows,
         "a label for each logit");
  Graph& graph = *logits.graph;
  const Logistic op{logits, labels, weight, graph.temporary_like(logits), graph.temporary_like(logits)};
  graph.add(op);
  return op;
}

}  // namespace hone
