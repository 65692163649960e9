// The suite of checks holds no value that is not finite, and later kernels index memory by the routes.
#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "backend/check/case.h"
#include "backend/device.h"
#include "backend/reference/reference.h"

namespace hone::test {

inline void expect_valid_routes_after_divergence(Device& device, RouteForm form) {
  constexpr int tokens = 40, experts = 24;
  const std::vector<float> kinds{NAN, -NAN, -INFINITY, INFINITY, 1};
  std::vector<float> logits(size_t{tokens} * experts);
  for (size_t i = 0; i < logits.size(); ++i)
    logits[i] = kinds[random::mix(i) % (1 + i / experts % kinds.size())];
  Case built(DType::f32, DType::f32);
  const Routes routes = route(built.values(DType::f32, tokens, experts, logits), form, true);
  CaseMemory memory(built);
  const auto on_device = device.allocate(std::ssize(memory.bytes));
  device.write(on_device.get(), memory.bytes);
  device.prepare({memory.bind(built.graph.segments.front().ops.front(), on_device.get())})->run();
  device.read(memory.bytes, on_device.get());

  const auto at = [&](const Tensor& tensor, int row, int col) {
    return static_cast<int>(get_element(memory.bind(tensor, memory.bytes.data()), row, col));
  };
  std::set<int> slots;
  for (int token = 0; token < tokens; ++token) {
    std::set<int> chosen;
    for (int j = 0; j < form.choices; ++j) {
      const int expert = at(routes.experts, token, j), slot = at(routes.slots, token, j);
      ASSERT_TRUE(expert >= 0 && expert < experts && chosen.insert(expert).second) << token;
      EXPECT_TRUE(slot >= at(routes.offsets, 0, expert) && slot < at(routes.offsets, 0, expert + 1)) << token;
      slots.insert(slot);
    }
  }
  EXPECT_EQ(slots.size(), routes.slots.size());
  EXPECT_EQ(at(routes.offsets, 0, 0), 0);
  EXPECT_EQ(at(routes.offsets, 0, experts), routes.slots.size());
}

inline void expect_valid_routes_after_divergence(Device& device) {
  expect_valid_routes_after_divergence(device, {.choices = 4});
  expect_valid_routes_after_divergence(device, {.choices = 6, .groups = 8, .open_groups = 2});
}

}  // namespace hone::test
