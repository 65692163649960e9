// How well logits tell positives from negatives.
#pragma once

#include <span>

#include "train/loss.h"

namespace hone {

// Binary cross entropy.
double log_loss(float logit, float label);
double chance_of(float logit);

// The area under the ROC curve: the chance that a positive scores above a negative, with a tie as a half. The
// logits must be numbers, and there must be labels of both kinds.
double auc_of(std::span<const float> logits, std::span<const float> labels);

// Of cases in which one item is ranked among others.
class Ranking {
 public:
  // A tie counts against it, or a model that scored all alike would be perfect.
  void add(float logit, std::span<const float> others);
  [[nodiscard]] Metrics metrics() const;

 private:
  double cases_ = 0, hits_ = 0, gains_ = 0;
};

}  // namespace hone
