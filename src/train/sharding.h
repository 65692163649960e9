// How the ranks of a run divide its state.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/ranks.h"

namespace hone {

// Each divides what the one before does, and more.
enum class Shard : uint8_t {
  none,
  optimizer,  // the gradients and the optimizer's state
  full,       // and the weights
};

constexpr std::string_view name_of(Shard shard) {
  return shard == Shard::none ? "none" : shard == Shard::optimizer ? "optimizer" : "full";
}

struct Sharding {
  Ranks ranks;
  Shard shard = Shard::none;  // always, for one rank

  [[nodiscard]] bool divides_optimizer() const { return shard != Shard::none; }
  [[nodiscard]] bool divides_weights() const { return shard == Shard::full; }
};

}  // namespace hone
