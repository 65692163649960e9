// Linear layers, the embedding and the head. LoRA lives here, so that no model knows of it.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "nn/scope.h"

namespace hone {

struct Projection {
  std::string_view name;
  int64_t width;
};

struct LinearForm {
  bool bias = false;
  bool transposed = false;   // the file holds [in, out], as with GPT-2's Conv1D
  float init_gain = 1;       // on the model's initial deviation
  bool is_precise = false;   // it is never quantized, and its result is f32
  std::optional<Init> init;  // in place of that deviation
};

// Projects x through several layers in one product. Their results lie side by side.
Tensor joined_linears(const Scope& self, const Tensor& x, std::span<const Projection> projections,
                      LinearForm form);

// The same, with a result for each layer: `auto [q, k, v] = linears(...)`.
template <size_t Count>
std::array<Tensor, Count> linears(
    const Scope& self, const Tensor& x,
    const Projection (&projections)[Count],  // NOLINT(*-c-arrays): deduces Count
    LinearForm form = {}) {
  const Tensor all = joined_linears(self, x, projections, form);
  std::array<Tensor, Count> results;
  int64_t first = 0;
  for (size_t i = 0; i < Count; first += projections[i++].width)
    results[i] = all.col_range(first, projections[i].width);
  return results;
}

inline Tensor linear(const Scope& self, const Tensor& x, Projection projection, LinearForm form = {}) {
  return joined_linears(self, x, {&projection, 1}, form);
}

Tensor gated_mlp(const Scope& self, const Tensor& x, int64_t width, ActivationKind kind,
                 LinearForm form = {});

// The rows of an embedding that `index` names. `taught` is as for `gather`.
Tensor embed(const Scope& self, int64_t entries, int64_t width, const Tensor& index, const Tensor& taught);

// A linear layer whose weight is a table, and which reads x a few rows at a time.
class Head {
 public:
  Head(const Scope& self, const Tensor& table, int64_t entries, const Tensor& x);

  [[nodiscard]] int64_t padded_entries() const { return table_.rows; }

  // Writes [rows, padded entries]. No row may be named twice.
  void project(const Tensor& logits, const Tensor& rows) const;

 private:
  Scope self_;
  Tensor table_;
  int64_t entries_;
  Tensor x_;
  Tensor low_;  // if LoRA adapts it
};

}  // namespace hone
