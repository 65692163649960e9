#include "graph/ops/routing.h"

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {
namespace {

// A count of each expert's slots for every 32 tokens.
int64_t route_workspace_words(const Tensor& logits) { return (ceil_div(logits.rows, 32) + 1) * logits.cols; }

}  // namespace

Routes route(const Tensor& logits, RouteForm form, bool with_statistics) {
  const int64_t experts = logits.cols;
  expect(logits.dtype == DType::f32 && experts <= most_experts && experts % form.groups == 0,
         "logits in f32, for whole groups of experts");
  expect(form.open_groups <= form.groups && form.choices <= most_choices &&
             form.choices <= experts / form.groups * form.open_groups,
         "enough experts to choose from");
  Graph& graph = *logits.graph;
  const auto for_each_choice = [&](DType type) { return graph.temporary(type, logits.rows, form.choices); };
  Routes out{for_each_choice(DType::i32), for_each_choice(DType::f32), for_each_choice(DType::i32),
             graph.temporary(DType::i32, 1, experts + 1)};
  if (with_statistics) {
    out.probabilities = graph.temporary_like(logits);
    out.hits = graph.temporary_like(logits);
  }
  graph.add(Route{logits, out, graph.workspace(route_workspace_words(logits)), form});
  return out;
}

void Route::backward(Gradients& gradients) const {
  const Tensor d_weights = gradients.of(out.weights), d_probabilities = gradients.of(out.probabilities);
  if (!d_weights && !d_probabilities) return;
  logits.graph->add(RouteBackward{logits, out.experts, d_weights ? d_weights : gradients.total(out.weights),
                                  d_probabilities, gradients.fresh(logits), form});
}

Tensor spread(const Tensor& x, const Tensor& slots, const Tensor& weights) {
  expect(slots.rows == x.rows, "slots for each token");
  const Tensor out = x.graph->temporary(x.dtype, slots.size(), x.cols);
  x.graph->add(Spread{x, slots, weights, out});
  return out;
}

void Spread::backward(Gradients& gradients) const {
  const Tensor d_out = gradients.of(out);
  if (!d_out) return;
  if (gradients.wanted(weights)) x.graph->add(Spread{x, slots, {}, {}, d_out, gradients.fresh(weights)});
  if (!gradients.wanted(x)) return;
  const auto [d_x, adds] = gradients.into(x);
  x.graph->add(Combine{d_out, slots, weights, d_x, adds});
}

Tensor combine(const Tensor& y, const Tensor& slots, const Tensor& weights) {
  const Tensor out = y.graph->temporary(y.dtype, slots.rows, y.cols);
  y.graph->add(Combine{y, slots, weights, out});
  return out;
}

void Combine::backward(Gradients& gradients) const {
  const Tensor d_out = gradients.of(out);
  if (!d_out) return;
  Spread op{d_out, slots, weights, gradients.fresh(y)};
  if (gradients.wanted(weights)) {
    op.partners = y;
    op.dots = gradients.fresh(weights);
  }
  y.graph->add(op);
}

}  // namespace hone
