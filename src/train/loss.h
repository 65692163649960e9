// What a step of any task comes to.
#pragma once

#include <optional>

#include "train/expert_use.h"

namespace hone {

// The named state in which a task sums its loss.
constexpr const char* loss_state = "loss";

struct Loss {
  double sum = 0;
  int64_t targets = 0;
  int64_t tokens = 0;                   // or pictures: what speeds count
  std::optional<ExpertReport> experts;  // in training; its balance loss is in the sum
  int64_t pictures = 0;                 // in rows of tokens

  [[nodiscard]] double mean() const { return sum / static_cast<double>(targets); }
};

struct StepResult {
  Loss loss;
  double grad_norm = 0;  // before clipping; if it is not finite, the step changed nothing
};

}  // namespace hone
