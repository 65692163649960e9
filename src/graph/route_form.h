// GPU kernels include this file too.
#pragma once

namespace hone {

// The weight of a chosen expert, before the scale.
enum class Scoring : int {
  softmax,            // over all experts
  softmax_of_chosen,  // the same, divided by the sum of the chosen
  sigmoid,
};

constexpr int most_experts = 1024;
constexpr int most_choices = 16;

struct RouteForm {
  int choices = 1;  // for each token
  Scoring scoring = Scoring::softmax;
  float scale = 1;

  // The experts form equal groups, in their order. Only those groups count whose best logits are the highest.
  int groups = 1;
  int open_groups = 1;
};

}  // namespace hone
