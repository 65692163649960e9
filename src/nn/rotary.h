// Rotary position embeddings, and their scaling rules.
#pragma once

#include <vector>

#include "base/fields.h"
#include "nn/scope.h"

namespace hone {

struct Rotary {
  std::vector<float> frequencies;  // radians a position, for each pair of channels
  float gain = 1;                  // on the cosines and sines
  float score_gain = 1;            // YaRN's mscale_all_dim, which DeepSeek alone puts on its scores

  // Reads transformers 4's `rope_theta` and `rope_scaling`, or version 5's `rope_parameters`.
  static Rotary read(const Fields& config, int64_t head_width, int64_t max_positions,
                     double usual_theta = 10000);
};

// Rewrites version 5's spelling as version 4's, which both versions read.
void spell_rotary_for_all_versions(Json& config);

// Turns q, and k if there is one, in place.
void rotate(const Scope& self, const Tensor& q, const Tensor& k, const Rotary& rotary, RopeForm form = {});

// Multiplies x in place by a gain for each token's position. All layers of a model give the same function.
void scale_by_position(const Scope& self, const Tensor& x, int64_t head_width,
                       const std::function<float(int64_t)>& gain);

}  // namespace hone
