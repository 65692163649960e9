#pragma once

#include "graph/tensor.h"

namespace hone {

class Gradients;

struct RopeForm {
  bool neighbours = false;  // channel 2i pairs with 2i + 1, and not i with i + half
  int still = 0;            // a head starts with so many channels that are not turned
};

// Turns every head of q and of k in place, by the angles of its token's position: 2 * half channels of each.
// The host makes the table, so every scaling rule is the same op, and every back end sees the same angles.
struct Rope {
  static constexpr const char* name = "rope";
  Tensor q;
  Tensor k;  // optional
  Tensor places;
  Tensor table;          // f32 [positions, 2 * half]: the cosines, then the sines
  bool inverse = false;  // turn the other way, as the gradient does
  RopeForm form;

  Operands operands() { return {updates(q), updates(k), reads(places), reads(table)}; }
  [[nodiscard]] int64_t head_width() const { return form.still + table.cols; }
  void backward(Gradients& gradients) const;
};

void rotate(const Tensor& q, const Tensor& k, const Tensor& places, const Tensor& table, RopeForm form = {});

}  // namespace hone
