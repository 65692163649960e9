#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/routing.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

using PerExpert = std::array<float, most_experts>;
using PerChoice = std::array<float, most_choices>;

void choose(std::span<const float> logits, const RouteForm& form, std::span<int> chosen) {
  PerExpert keys;
  std::ranges::transform(logits, keys.begin(), [](float x) { return std::isnan(x) ? -HUGE_VALF : x; });
  const auto precedes = [&](int a, int b) { return keys[a] > keys[b] || (keys[a] == keys[b] && a < b); };

  const auto each = static_cast<int>(std::ssize(logits) / form.groups);
  std::array<int, most_experts> leaders, candidates;
  for (int group = 0; group < form.groups; ++group) {
    leaders[group] = group * each;
    for (int e = group * each; e < (group + 1) * each; ++e)
      leaders[group] = std::min(leaders[group], e, precedes);
  }
  std::sort(leaders.begin(), leaders.begin() + form.groups, precedes);
  int* last = candidates.data();
  for (int i = 0; i < form.open_groups; ++i, last += each)
    std::iota(last, last + each, leaders[i] / each * each);
  std::partial_sort_copy(candidates.data(), last, chosen.begin(), chosen.end(), precedes);
}

void softmax(float* values, int64_t count, float* shares) {
  const Row in(values), out(shares);
  const Floats most = splat(*std::max_element(values, values + count));
  Floats sum = zeros();
  for_each_vector(0, count, [&](Columns at) { sum += at.only(exp(in[at] - most)); });
  const Floats total = splat(sum_of(sum));
  for_each_vector(0, count, [&](Columns at) { out.set(at, exp(in[at] - most) / total); });
}

// What a token's logits make of its choices, before the scale.
struct Scores {
  Scores(const Tensor& all_logits, int64_t token, std::span<const int> experts, Scoring scoring) {
    auto* const logits = row_of<float>(all_logits, token);
    softmax(logits, all_logits.cols, probabilities.data());
    std::ranges::transform(experts, chosen.begin(), [&](int e) {
      if (scoring == Scoring::sigmoid) return 1 / (1 + std::exp(-logits[e]));
      return scoring == Scoring::softmax ? probabilities[e] : logits[e];
    });
    if (scoring == Scoring::softmax_of_chosen) softmax(chosen.data(), std::ssize(experts), chosen.data());
  }

  PerExpert probabilities{};
  PerChoice chosen{};
};

// A counting sort. It is too little work to share out.
void assign_slots(const Routes& out) {
  const std::span experts(row_of<const int32_t>(out.experts, 0), out.experts.size());
  std::vector<int32_t> next(out.offsets.cols);
  for (const int expert : experts) ++next[expert];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  std::ranges::copy(next, row_of<int32_t>(out.offsets, 0));
  int32_t* slot = row_of<int32_t>(out.slots, 0);
  for (const int expert : experts) *slot++ = next[expert]++;
}

void run_route(const Route& op) {
  const Routes& out = op.out;
  const int64_t count = op.logits.cols;
  for_each_row(op.logits.rows, 16 * count, [&](int64_t token) {
    const std::span experts(row_of<int32_t>(out.experts, token), op.form.choices);
    choose(std::span(row_of<float>(op.logits, token), count), op.form, experts);
    const Scores scores(op.logits, token, experts, op.form.scoring);
    for (int j = 0; j < op.form.choices; ++j)
      row_of<float>(out.weights, token)[j] = op.form.scale * scores.chosen[j];
    if (!out.hits) return;
    std::copy_n(scores.probabilities.begin(), count, row_of<float>(out.probabilities, token));
    std::fill_n(row_of<float>(out.hits, token), count, 0.0F);
    for (const int expert : experts) row_of<float>(out.hits, token)[expert] = 1;
  });
  assign_slots(out);
}

// Through a softmax, each share times its gradient goes to its own logit, and their sum is taken back from
// all logits in proportion to their shares.
void run_route_backward(const RouteBackward& op) {
  const int64_t count = op.logits.cols;
  const Scoring scoring = op.form.scoring;
  for_each_row(op.logits.rows, 16 * count, [&](int64_t token) {
    const std::span experts(row_of<const int32_t>(op.experts, token), op.form.choices);
    Scores scores(op.logits, token, experts, scoring);
    PerChoice own{};
    for (int j = 0; j < op.form.choices; ++j)
      own[j] = op.form.scale * row_of<float>(op.d_weights, token)[j] * scores.chosen[j];
    const float sum = std::accumulate(own.begin(), own.end(), 0.0F);

    const Row shares(scores.probabilities.data()), d_shares(op.d_probabilities, token),
        d_logits(op.d_logits, token);
    const Floats back =
        splat((d_shares ? dot(shares, d_shares, count) : 0) + (scoring == Scoring::softmax ? sum : 0));
    for_each_vector(0, count, [&](Columns at) {
      d_logits.set(at, shares[at] * ((d_shares ? d_shares[at] : zeros()) - back));
    });
    const auto back_from_chosen = [&](int j) { return scoring == Scoring::sigmoid ? own[j] : sum; };
    for (int j = 0; j < op.form.choices; ++j) {
      row_of<float>(op.d_logits, token)[experts[j]] +=
          own[j] - (scoring == Scoring::softmax ? 0 : scores.chosen[j] * back_from_chosen(j));
    }
  });
}

}  // namespace
}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {
HONE_DISPATCH(Route, run_route)
HONE_DISPATCH(RouteBackward, run_route_backward)
}  // namespace hone::cpu
#endif
