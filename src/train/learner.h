// A network with a task and an optimizer: what `train` and `bench` both take steps with.
#pragma once

#include "train/next_token.h"
#include "train/optimizer.h"

namespace hone {

struct StepResult {
  Loss loss;
  double grad_norm = 0;  // before clipping; if it is not finite, the step changed nothing
};

// The stream of random numbers that the seed gives for one purpose.
random::Key seed_key(const Settings& settings, std::string_view purpose);

// Training on batches of the options' size, with rows of the form's longest. No data can make it larger.
Job training_job(NetworkForm form, const Settings& settings);

class Learner {
 public:
  // Reserves its memory, and that of evaluation if the options hold rows out.
  Learner(Network& network, const Settings& settings, const Plan& plan);

  // Allocates all that has been reserved, and says what will be trained.
  void allocate(Device& device);

  StepResult step(int64_t number, std::span<const Batch> batches, double learning_rate);
  Loss evaluate(const Dataset& dataset, int64_t batch_size);

  Optimizer& optimizer() { return optimizer_; }

 private:
  Network& network_;
  random::Key key_;
  NextToken task_;
  std::optional<NextToken> evaluation_;
  Optimizer optimizer_;
};

}  // namespace hone
