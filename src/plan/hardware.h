// The rates by which the search compares plans. They are round figures for a class of devices, and not
// measurements: only their ratios matter, and a plan must come out the same with and without the card.
#pragma once

#include <string_view>

#include "graph/op.h"

namespace hone {

struct Hardware {
  // "cpu", or a GPU's target, such as gfx1101 or sm_90.
  static Hardware of(std::string_view target);

  [[nodiscard]] double seconds_of(const Op& op) const;

  // What a rank can send in a second.
  [[nodiscard]] double send_rate(int ranks) const;

  bool is_gpu;
  double bf16_flops, f32_flops;  // a second
  double memory_rate, bus_rate;  // bytes a second
  double link_rate;              // from one of a node to the others
  double attention_share = 0.4;  // of the rate of products
  static constexpr double disk_rate = 2e9;
  static constexpr int cards_in_a_node = 8;
};

}  // namespace hone
