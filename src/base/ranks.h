#pragma once

#include "base/ranges.h"

namespace hone {

// One of the processes that share a run, and how many there are.
struct Ranks {
  int own = 0;
  int count = 1;

  [[nodiscard]] bool leads() const { return own == 0; }
  [[nodiscard]] bool are_many() const { return count > 1; }

  // This rank's, of things that divide evenly.
  [[nodiscard]] Ranges::Run part_of(int64_t things) const {
    return {things / count * own, things / count * (own + 1)};
  }
};

}  // namespace hone
