// Ops that move whole rows. An index is i32, [n, 1], and a negative one stands for no row.
#pragma once

#include "graph/tensor.h"

namespace hone {

class Gradients;

// out[i] = table[index[i]], or zeros.
struct Gather {
  static constexpr const char* name = "gather";
  Tensor table, index, out;

  // For the gradient alone.
  bool distinct = false;  // a promise that no row is named twice, which makes it cheaper
  Tensor taught;          // optional: `index`, less the rows that are to learn nothing from it

  Operands operands() { return {reads(table), reads(index), writes(out)}; }
  [[nodiscard]] double bytes() const { return 2 * static_cast<double>(out.bytes()); }
  void backward(Gradients& gradients) const;
};

Tensor gather(const Tensor& table, const Tensor& index, bool distinct = false, const Tensor& taught = {});

// table[index[i]] = x[i], or += x[i]. `table` has the type of x, or f32.
struct Scatter {
  static constexpr const char* name = "scatter";
  enum class Mode : uint8_t {
    assign,        // no row is named twice
    add_distinct,  // likewise
    add,           // all that goes to one row is summed in fp32, and rounded once
  };
  Tensor x, index, table;
  Mode mode;

  Operands operands() { return {reads(x), reads(index), updates(table)}; }
  [[nodiscard]] double bytes() const { return 3 * static_cast<double>(x.bytes()); }
  void backward(Gradients& gradients) const;  // what an assignment replaces must have had no gradient
};

void scatter(const Tensor& table, const Tensor& index, const Tensor& x, Scatter::Mode mode);

}  // namespace hone
