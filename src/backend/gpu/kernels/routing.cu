// A slot is the sum of three counts: of the choices of earlier experts, of this expert's in earlier runs of
// tokens, and of its earlier ones in this run. `route` finds the last, and the next two kernels the others.
#include "backend/gpu/kernels/pieces.h"
#include "backend/gpu/kernels/routing_parameters.h"
#include "backend/gpu/kernels/scan.h"

namespace hone::gpu::HONE_TARGET {

HONE_DEVICE int team_lane() { return static_cast<unsigned>(thread_index()) % route_team; }
HONE_DEVICE int team_in_block() { return static_cast<unsigned>(thread_index()) / route_team; }

// Calls visit(expert) for this lane's share of a token's experts.
template <typename Visit>
HONE_DEVICE void for_own_experts(const RouteShape& shape, Visit visit) {
#pragma unroll 4
  for (int expert = team_lane(); expert < shape.experts; expert += route_team) visit(expert);
}

// The better expert has the higher merit. No two have the same, and none has 0.
using Merit = uint64_t;
constexpr Merit above_all = ~Merit{0};

HONE_DEVICE Merit merit_of(const float* logits, int expert) {
  const float logit = logits[expert] + 0.0F;  // -0 becomes 0
  const auto bits = bit_cast<uint32_t>(__builtin_isnan(logit) ? -infinity : logit);
  return Merit{bits >> 31 != 0 ? ~bits : bits | 1U << 31} << 32 | static_cast<uint32_t>(~expert);
}

HONE_DEVICE int expert_of(Merit merit) { return static_cast<int>(~merit); }

HONE_DEVICE Merit best_of_team(Merit merit) {
#pragma unroll
  for (int mask = route_team / 2; mask > 0; mask /= 2) {
    merit = max(merit, Merit{shuffle_xor(static_cast<uint32_t>(merit >> 32), mask)} << 32 |
                           shuffle_xor(static_cast<uint32_t>(merit), mask));
  }
  return merit;
}

// The highest pick(a group's best, its best below `bound`). Without groups, each lane's share stands for one.
template <typename Pick>
HONE_DEVICE Merit best_of_groups(const RouteShape& shape, const float* logits, Merit bound, Pick pick) {
  const bool has_groups = shape.form.open_groups < shape.form.groups;
  const int apart = has_groups ? shape.experts / shape.form.groups : 1, step = has_groups ? 1 : route_team;
  Merit best = 0;
#pragma unroll 1
  for (int group = team_lane(); group < (has_groups ? shape.form.groups : route_team); group += route_team) {
    const int end = has_groups ? (group + 1) * apart : shape.experts;
    Merit leader = 0, next = 0;
#pragma unroll 4
    for (int expert = group * apart; expert < end; expert += step) {
      const Merit merit = merit_of(logits, expert);
      leader = max(leader, merit);
      if (merit < bound) next = max(next, merit);
    }
    best = max(best, pick(leader, next));
  }
  return best_of_team(best);
}

// Each round takes the best below the one before, so nothing needs to be marked as taken.
HONE_DEVICE void choose(const RouteShape& shape, const float* logits, int* chosen) {
  Merit last_open = 0;
  if (shape.form.open_groups < shape.form.groups) {
    last_open = above_all;
#pragma unroll 1
    for (int i = 0; i < shape.form.open_groups; ++i)
      last_open = best_of_groups(shape, logits, 0,
                                 [&](Merit leader, Merit) { return leader < last_open ? leader : 0; });
  }
  Merit last = above_all;
#pragma unroll 1
  for (int j = 0; j < shape.form.choices; ++j) {
    last = best_of_groups(shape, logits, last,
                          [&](Merit leader, Merit next) { return leader >= last_open ? next : 0; });
    if (team_lane() == 0) chosen[j] = expert_of(last);
  }
}

// What a token's logits make of each expert. The whole wave must construct it.
class Scores {
 public:
  HONE_DEVICE Scores(const RouteShape& shape, const float* logits, const int* chosen)
      : logits_(logits), scoring_(shape.form.scoring), most_(logits[chosen[0]]) {
    float all = 0, of_chosen = 0;
    for_own_experts(shape, [&](int expert) { all += power(expert); });
    for (int j = team_lane(); j < shape.form.choices; j += route_team) of_chosen += power(chosen[j]);
    over_all_ = fast_reciprocal(wave_reduce(all, Sum(), route_team));
    over_chosen_ = fast_reciprocal(wave_reduce(of_chosen, Sum(), route_team));
  }

  [[nodiscard]] HONE_DEVICE float probability(int expert) const { return power(expert) * over_all_; }

  // Of a chosen one, before the scale.
  [[nodiscard]] HONE_DEVICE float weight(int expert) const {
    if (scoring_ == Scoring::sigmoid) return fast_reciprocal(1 + fast_exp(-logits_[expert]));
    return power(expert) * (scoring_ == Scoring::softmax ? over_all_ : over_chosen_);
  }

 private:
  [[nodiscard]] HONE_DEVICE float power(int expert) const { return fast_exp(logits_[expert] - most_); }

  const float* logits_;
  Scoring scoring_;
  float most_, over_all_, over_chosen_;
};

HONE_DEVICE void write_choices(const RouteParameters& p, int64_t token, const int* chosen,
                               const Scores& scores) {
  const int choices = p.shape.form.choices;
  for (int j = team_lane(); j < choices; j += route_team) {
    p.experts[token * choices + j] = chosen[j];
    p.weights[token * choices + j] = p.shape.form.scale * scores.weight(chosen[j]);
  }
  if (!p.hits) return;
  for_own_experts(p.shape, [&](int expert) {
    *p.probabilities.at<float>(token, expert) = scores.probability(expert);
    *p.hits.at<float>(token, expert) = 0;
  });
  for (int j = 0; j < choices; ++j) {
    if (chosen[j] % route_team == team_lane()) *p.hits.at<float>(token, chosen[j]) = 1;
  }
}

HONE_KERNEL(route, RouteParameters, row_threads, 4) {
  auto& of_run = shared<int[route_tokens * most_choices]>();
  const int first = block_x() * route_tokens, token = first + team_in_block(), choices = p.shape.form.choices;
  const float* const logits = p.logits.at<float>(min(token, p.shape.tokens - 1));
  int* const chosen = of_run + team_in_block() * choices;
  choose(p.shape, logits, chosen);
  barrier();
  const Scores scores(p.shape, logits, chosen);
  if (token < p.shape.tokens) write_choices(p, token, chosen, scores);

  const int in_run = min(route_tokens, p.shape.tokens - first) * choices;
  for (int expert = thread_index(); expert < p.shape.experts; expert += row_threads) {
    int count = 0;
#pragma unroll 8
    for (int i = 0; i < in_run; ++i) {
      if (of_run[i] == expert) p.slots[first * choices + i] = count++;
    }
    p.counts[expert * p.runs + block_x()] = count;
  }
}

// A wave for each expert.
HONE_KERNEL(route_totals, RouteParameters, row_threads, 4) {
  const auto expert = static_cast<int>(grid_thread() / wave_width);
  if (expert >= p.shape.experts) return;
  int* const counts = p.counts + expert * p.runs;
  const int total = sum_before_each(counts, counts, p.runs);
  if (lane_index() == 0) p.totals[expert] = total;
}

// A thread for each choice.
HONE_KERNEL(route_slots, RouteParameters, row_threads, 4) {
  auto& offsets = shared<int[most_experts]>();
  if (wave_index() == 0) sum_before_each(p.totals, offsets, p.shape.experts);
  barrier();
  const int choices = p.shape.form.choices, slots = p.shape.tokens * choices;
  if (const auto i = static_cast<int>(grid_thread()); i < slots)
    p.slots[i] += offsets[p.experts[i]] + p.counts[p.experts[i] * p.runs + i / (route_tokens * choices)];
  if (block_x() > 0) return;
  for (int expert = thread_index(); expert <= p.shape.experts; expert += row_threads)
    p.offsets[expert] = expert < p.shape.experts ? offsets[expert] : slots;
}

// Through a softmax, each share times its gradient goes to its own logit, and their sum is taken back from
// all logits in proportion to their shares.
HONE_KERNEL(route_backward, RouteBackwardParameters, row_threads, 4) {
  const RouteForm& form = p.shape.form;
  const int wanted = block_x() * route_tokens + team_in_block(), token = min(wanted, p.shape.tokens - 1);
  const int* const chosen = p.experts.at<int>(token);
  const Scores scores(p.shape, p.logits.at<float>(token), chosen);
  const auto own = [&](int j) {
    return form.scale * *p.d_weights.at<float>(token, j) * scores.weight(chosen[j]);
  };
  const auto d_probability = [&](int expert) {
    return load_optional<float, 1>(p.d_probabilities, token, expert)[0];
  };
  float sum = 0, back = 0;
  for (int j = team_lane(); j < form.choices; j += route_team) sum += own(j);
  for_own_experts(p.shape, [&](int expert) { back += scores.probability(expert) * d_probability(expert); });
  sum = wave_reduce(sum, Sum(), route_team);
  back = wave_reduce(back, Sum(), route_team) + (form.scoring == Scoring::softmax ? sum : 0);
  if (token != wanted) return;

  float* const d_logits = p.d_logits.at<float>(token);
  for_own_experts(p.shape, [&](int expert) {
    d_logits[expert] = scores.probability(expert) * (d_probability(expert) - back);
  });
  for (int j = 0; j < form.choices; ++j) {
    if (chosen[j] % route_team != team_lane()) continue;
    const float taken = scores.weight(chosen[j]) * (form.scoring == Scoring::sigmoid ? own(j) : sum);
    d_logits[chosen[j]] += own(j) - (form.scoring == Scoring::softmax ? 0 : taken);
  }
}

}  // namespace hone::gpu::HONE_TARGET
