#pragma once

namespace hone {

// One of the processes that share a run, and how many there are.
struct Ranks {
  int own = 0;
  int count = 1;

  [[nodiscard]] bool leads() const { return own == 0; }
  [[nodiscard]] bool are_many() const { return count > 1; }
};

}  // namespace hone
