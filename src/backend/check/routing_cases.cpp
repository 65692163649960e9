// Choosing experts, and moving rows to their slots and back.
#include <algorithm>
#include <array>
#include <numeric>

#include "backend/check/check.h"
#include "base/error.h"

namespace hone {
namespace {

std::vector<int> shuffled(int count, random::Key key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return random::draw(key, i); });
  return order;
}

Tensor with_gradient(Case& c, const Tensor& input) {
  c.gradients[input.buffer] = c.normal(input.dtype, input.rows, input.cols);
  return input;
}

Tensor slots_for(Case& c, int tokens, int choices) {
  const std::vector<int> slots = shuffled(tokens * choices, 1);
  return c.input(DType::i32, tokens, choices, std::as_bytes(std::span(slots)));
}

// A token's logits are evenly spaced, so that a small step changes no choice. Two tokens in three like expert
// 2 best, and all like expert 1 least. They are a window on wider rows.
Tensor spaced_logits(Case& c, int tokens, int experts) {
  std::vector<float> logits;
  for (int token = 0; token < tokens; ++token) {
    std::vector<int> levels = shuffled(experts, random::mix(token));
    std::swap(levels[1], *std::ranges::min_element(levels));
    if (token % 3 != 0) std::swap(levels[2], *std::ranges::max_element(levels));
    for (const int level : levels)
      logits.push_back(6 * static_cast<float>(level) / static_cast<float>(experts) - 4);
    logits.push_back(9);
  }
  return with_gradient(c, c.values(DType::f32, tokens, experts + 1, logits)).col_range(0, experts);
}

void add_route_checks(Checks& checks, int tokens, int experts, RouteForm form) {
  using enum Scoring;
  const std::string groups = form.groups > 1 ? fmt::format(" in {} groups", form.groups) : "";
  const std::string name =
      fmt::format("routes to {} of {} experts{}, {} tokens", form.choices, experts, groups, tokens);
  for (const auto& [scoring, by] :
       {std::pair{softmax, "softmax"}, {softmax_of_chosen, "softmax of the chosen"}, {sigmoid, "sigmoid"}}) {
    if (scoring == softmax_of_chosen && form.choices == 1) continue;  // the weight is constant
    form.scoring = scoring;
    checks.add(fmt::format("{}, by {}", name, by), DType::f32,
               [=](Case& c) { c.backward_from(route(spaced_logits(c, tokens, experts), form).weights); });
  }
  checks.add(name + ", with ties", DType::f32, [=](Case& c) {
    constexpr std::array levels{-1.0F, -0.0F, 0.0F, -200.0F, -1.0F, 0.0F, 150.0F};
    std::vector<float> logits(tokens * experts);
    for (int i = 0; i < tokens * experts; ++i)
      logits[i] = levels[random::mix(i) % (1 + (i / experts + 3) % levels.size())];
    route(c.values(DType::f32, tokens, experts, logits), form, true);
  });
}

void add_statistics_checks(Checks& checks) {
  for (const Scoring scoring : {Scoring::softmax, Scoring::softmax_of_chosen, Scoring::sigmoid}) {
    checks.add(fmt::format("routes with statistics, scoring {}", static_cast<int>(scoring)), DType::f32,
               [=](Case& c) {
                 const Routes routes = route(spaced_logits(c, 35, 21), {3, scoring, 2.5F}, true);
                 c.backward_from(
                     add(routes.probabilities, combine(c.normal(35 * 3, 21), routes.slots, routes.weights)));
               });
  }
  checks.add("routes for their statistics alone", DType::f32,
             [](Case& c) { c.backward_from(route(spaced_logits(c, 5, 8), {2}, true).probabilities); });
}

void add_slot_checks(Checks& checks, int tokens, int choices, int64_t cols) {
  const std::string shape = fmt::format("{} wide, {}x{}", cols, tokens, choices);
  const auto weights = [=](Case& c) { return with_gradient(c, c.normal(DType::f32, tokens, choices)); };
  checks.add("slots weighted on the way back, " + shape, [=](Case& c) {
    const Tensor x = c.activation(tokens, 2 * cols).col_range(cols, cols),
                 slots = slots_for(c, tokens, choices);
    c.backward_from(add(x, combine(spread(x, slots), slots, weights(c))));
  });
  checks.add("slots weighted on the way out, " + shape, [=](Case& c) {
    const Tensor x = c.activation(tokens, cols), slots = slots_for(c, tokens, choices);
    c.backward_from(combine(activate(ActivationKind::silu, spread(x, slots, weights(c))), slots));
  });
}

}  // namespace

void add_routing_checks(Checks& checks) {
  add_route_checks(checks, 70, 8, {.choices = 2});
  add_route_checks(checks, 1, 64, {.choices = 6});
  add_route_checks(checks, 33, 5, {.choices = 1});
  add_route_checks(checks, 37, 160, {.choices = 6, .scale = 16, .groups = 8, .open_groups = 3});
  add_route_checks(checks, 9, 33, {.choices = 6, .groups = 11, .open_groups = 2});
  add_route_checks(checks, 3, most_experts, {.choices = most_choices});
  checks.add("routes of many tokens", DType::f32, [](Case& c) { route(spaced_logits(c, 2100, 4), {2}); });
  add_statistics_checks(checks);
  add_slot_checks(checks, 13, 3, 37);
  add_slot_checks(checks, 5, 6, 2120);
  add_slot_checks(checks, 1, 1, 64);
  checks.add("slots named several times", [](Case& c) {
    std::vector<int> slots = shuffled(38, 2);
    for (int& slot : slots) slot %= 5;
    combine(c.normal(5, 24), c.input(DType::i32, 2, 19, std::as_bytes(std::span(slots))));
  });
  if (!checks.large) return;
  add_route_checks(checks, 65536, 32, {.choices = 4});
  add_route_checks(checks, 4100, 160, {.choices = 8, .groups = 8, .open_groups = 3});
  add_slot_checks(checks, 600, 4, 2880);
}

}  // namespace hone
