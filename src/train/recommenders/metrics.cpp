#include "train/recommenders/metrics.h"

#include <algorithm>
#include <cmath>

namespace hone {

double log_loss(float logit, float label) {
  return std::max(logit, 0.0F) - label * logit + std::log1p(std::exp(-std::abs(double{logit})));
}

double chance_of(float logit) { return 1 / (1 + std::exp(-double{logit})); }

double auc_of(std::span<const float> logits, std::span<const float> labels) {
  std::vector<float> positives, negatives;
  for (size_t i = 0; i < logits.size(); ++i) (labels[i] > 0 ? positives : negatives).push_back(logits[i]);
  std::ranges::sort(negatives);
  double wins = 0;
  for (const float logit : positives) {
    const auto ties = std::ranges::equal_range(negatives, logit);
    wins += static_cast<double>(ties.begin() - negatives.begin()) + static_cast<double>(ties.size()) / 2;
  }
  return wins / static_cast<double>(positives.size()) / static_cast<double>(negatives.size());
}

void Ranking::add(float logit, std::span<const float> others) {
  constexpr int cut = 10;
  const auto ahead = std::ranges::count_if(others, [&](float other) { return !(other < logit); });
  ++cases_;
  if (ahead >= cut) return;
  ++hits_;
  gains_ += 1 / std::log2(static_cast<double>(ahead) + 2);
}

Metrics Ranking::metrics() const { return {{"hr_at_10", hits_ / cases_}, {"ndcg_at_10", gains_ / cases_}}; }

}  // namespace hone
