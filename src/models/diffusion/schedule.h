// How a latent is mixed with noise in training, and by which steps a sample is drawn.
#pragma once

#include <optional>
#include <vector>

#include "base/fields.h"

namespace hone {

// The denoiser sees input.latent * latent + input.noise * noise, and should give the like mix by `target`.
struct Noising {
  struct Mix {
    double latent, noise;
  };

  double timestep;
  Mix input, target;
  double weight = 1;  // of the loss
};

// One of Euler's: the denoiser sees input_scale * x, and x becomes keep * x + take * its prediction.
struct SamplingStep {
  double timestep, input_scale, keep, take;
};

struct Sampling {
  double deviation;  // of the first x
  std::vector<SamplingStep> steps;
};

class NoiseSchedule {
 public:
  // From a scheduler's config. Both throw InputError.
  static NoiseSchedule of_betas(const Fields& config);
  static NoiseSchedule of_flow(const Fields& config);

  // For `uniform` in (0, 1), on a picture of so many tokens.
  [[nodiscard]] Noising noising(double uniform, int64_t tokens) const;
  [[nodiscard]] Sampling sampling(int steps, int64_t tokens) const;

  [[nodiscard]] bool is_flow() const { return signal_.empty(); }

  int timesteps = 1000;
  bool predicts_velocity = false;
  bool samples_as_its_config = true;  // which may name another method than Euler's

  // What the options may ask of training.
  std::optional<double> snr_gamma;
  std::optional<double> training_shift;

 private:
  enum class Spacing : uint8_t { linspace, leading, trailing };

  [[nodiscard]] double shift_for(int64_t tokens) const;
  [[nodiscard]] double timestep_at(int index, int steps) const;
  [[nodiscard]] double sigma_at(double timestep) const;

  std::vector<double> signal_;  // the share of the variance that is the latent's, at each timestep
  Spacing spacing_ = Spacing::linspace;
  int offset_ = 0;

  // A flow's shift is exp(log_shift + its slope * tokens).
  double log_shift_ = 0, log_shift_slope_ = 0;
};

}  // namespace hone
