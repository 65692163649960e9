// Sending tokens to experts and back. Each choice of each token has a slot: a row of the experts' input,
// which is in the order of the experts and then of the tokens. So there are always tokens * choices slots,
// and only the bounds between the experts vary.
#pragma once

#include "graph/route_form.h"
#include "graph/tensor.h"

namespace hone {

class Gradients;

// All are dense.
struct Routes {
  Tensor experts;  // i32 [tokens, choices], from the highest logit down
  Tensor weights;  // f32, likewise
  Tensor slots;    // i32, likewise
  Tensor offsets;  // i32 [1, experts + 1]: the first slot of each, and the number of slots

  // For statistics, both or neither: f32 [tokens, experts].
  Tensor probabilities;  // the softmax of the logits
  Tensor hits;           // 1 for a chosen expert, and otherwise 0
};

// Of equal logits the first wins. Whatever the logits are, NaN too, a token gets different experts that
// exist.
struct Route {
  static constexpr const char* name = "route";
  Tensor logits;  // f32 [tokens, experts]
  Routes out;
  Tensor workspace;
  RouteForm form;

  Operands operands() {
    return {reads(logits),       writes(out.experts),       writes(out.weights), writes(out.slots),
            writes(out.offsets), writes(out.probabilities), writes(out.hits),    scratches(workspace)};
  }
  void backward(Gradients& gradients) const;
};

Routes route(const Tensor& logits, RouteForm form, bool with_statistics = false);

struct RouteBackward {
  static constexpr const char* name = "route_backward";
  Tensor logits, experts, d_weights;
  Tensor d_probabilities;  // optional
  Tensor d_logits;
  RouteForm form;

  Operands operands() {
    return {reads(logits), reads(experts), reads(d_weights), reads(d_probabilities), writes(d_logits)};
  }
};

// out[slots[t, j]] = weights[t, j] * x[t], where each slot is named once. The same reading of x can give the
// gradient of a weight: dots[t, j] = x[t] . partners[slots[t, j]].
struct Spread {
  static constexpr const char* name = "spread";
  Tensor x, slots;
  Tensor weights;         // optional
  Tensor out;             // optional, with `dots`
  Tensor partners, dots;  // both or neither; `dots` is f32

  Operands operands() {
    return {reads(x), reads(slots), reads(weights), writes(out), reads(partners), writes(dots)};
  }
  void backward(Gradients& gradients) const;
};

Tensor spread(const Tensor& x, const Tensor& slots, const Tensor& weights = {});

// out[t] = the sum over j of weights[t, j] * y[slots[t, j]], added to what `out` holds if `accumulate`.
// Unless it has a gradient, a slot may be named more than once.
struct Combine {
  static constexpr const char* name = "combine";
  Tensor y, slots;
  Tensor weights;  // optional
  Tensor out;
  bool accumulate = false;

  Operands operands() { return {reads(y), reads(slots), reads(weights), writes_or_adds(out, accumulate)}; }
  void backward(Gradients& gradients) const;
};

Tensor combine(const Tensor& y, const Tensor& slots, const Tensor& weights = {});

}  // namespace hone
