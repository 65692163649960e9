#include "backend/gpu/kernels/pieces.h"

namespace hone::gpu::HONE_TARGET {

// One pass over the row: each thread keeps its largest logit so far, and its sum relative to that.
template <typename T, int n>
HONE_DEVICE void cross_entropy(const CrossEntropyParameters& p) {
  const int row = block_x();
  const int label = *p.labels.at<int>(row);
  float most = -__FLT_MAX__;  // finite, as logits of minus infinity would otherwise make NaN
  float sum = 0;
  scan_row<n>(p.logits.at<T>(row), label < 0 ? 0 : p.classes, thread_index(), row_threads,
              [&](const auto& logits) {
                const float earlier = most;
#pragma unroll
                for (int i = 0; i < logits.size; ++i) most = max(most, logits[i]);
                sum *= fast_exp(earlier - most);
#pragma unroll
                for (int i = 0; i < logits.size; ++i) sum += fast_exp(logits[i] - most);
              });

  float* scratch = shared<float[row_threads / wave_width]>();
  const float row_most = block_reduce(most, Max{}, scratch);
  const float log_sum = fast_log(block_reduce(sum * fast_exp(most - row_most), Sum{}, scratch));
  if (thread_index() != 0) return;
  *p.log_sums.at<float>(row) = label < 0 ? 0 : row_most + log_sum;
  *p.losses.at<float>(row) = label < 0 ? 0 : (row_most - load(p.logits.at<T>(row, label))) + log_sum;
}
HONE_ROW_KERNELS(cross_entropy, CrossEntropyParameters, row_threads, 4)

template <typename T, int n>
HONE_DEVICE void cross_entropy_backward(const CrossEntropyBackwardParameters& p) {
  for_each_piece<n>(p.extent, [&](int64_t row, int64_t col) {
    const auto logits = load_piece<n>(p.logits.at<T>(row, col));
    const int label = *p.labels.at<int>(row);
    const float log_sum = *p.log_sums.at<float>(row);
    const float d_loss = *p.d_losses.at<float>(row);
    const int live = label < 0 ? 0 : static_cast<int>(p.classes - col);  // elements of this piece, or more
    const int labelled = label - static_cast<int>(col);
    put<n>(p.logits.at<T>(row, col), [&](int i) {
      const float gradient = (fast_exp(logits[i] - log_sum) - (i == labelled ? 1.0F : 0.0F)) * d_loss;
      return i < live ? gradient : 0;
    });
  });
}
HONE_ROW_KERNELS(cross_entropy_backward, CrossEntropyBackwardParameters, row_threads, 6)

HONE_KERNEL(logistic, LogisticParameters, row_threads, 4) {
  const int64_t i = grid_thread();
  if (i >= p.count) return;
  const float logit = p.logits[i], label = p.labels[i];
  const float small = fast_exp(-__builtin_fabsf(logit)),
              chance = (logit < 0 ? small : 1) * fast_reciprocal(1 + small);
  p.losses[i] = label < 0 ? 0 : max(logit, 0.0F) - label * logit + fast_log(1 + small);
  p.d_logits[i] = label < 0 ? 0 : *p.weight * (chance - label);
}

}  // namespace hone::gpu::HONE_TARGET
