// A mixture of experts: a router, and a gated MLP for each expert. As in linear.h, LoRA and 4 bits live here.
#pragma once

#include <array>
#include <string_view>

#include "nn/scope.h"

namespace hone {

// How files hold the experts' matrices.
enum class ExpertFiles : uint8_t {
  layers,       // as three linear layers for each expert
  halves,       // as two tensors of [experts, in, out], with the gate in the first half of the outputs
  interleaved,  // the same, with the gate in the even ones
  mxfp4,        // interleaved, and as [experts, out, in] in 4 bits
};

struct ExpertsForm {
  int count = 0;
  int64_t width = 0;
  RouteForm route;
  ActivationKind activation = ActivationKind::silu;
  float limit = 0;             // of the activation that interleaved experts have in its place
  bool bias = false;           // on the router and on both products
  bool weighs_inputs = false;  // and not the results
  std::string_view router = "gate";
  ExpertFiles files = ExpertFiles::layers;
  std::array<std::string_view, 3> layers{"gate_proj", "up_proj", "down_proj"};

  [[nodiscard]] ExpertCensus census(size_t in_layers, Balance balance) const {
    return {static_cast<int>(in_layers), count, route.choices, balance};
  }
};

Tensor mixture(const Scope& self, const Tensor& x, const ExpertsForm& form);

}  // namespace hone
