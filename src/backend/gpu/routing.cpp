#include "backend/gpu/kernels/routing_parameters.h"
#include "backend/gpu/rows.h"
#include "base/error.h"

namespace hone::gpu {
namespace {

RouteShape route_shape(const Tensor& logits, const RouteForm& form) {
  return {static_cast<int>(logits.rows), static_cast<int>(logits.cols), form};
}

Grid a_wave_for_each(int64_t count, const Target& target) {
  if (count * target.wave > INT32_MAX)
    refuse("{} choices of experts are more than the GPU can take at once", count);
  return {ceil_div(count * target.wave, row_threads)};
}

}  // namespace

std::vector<Launch> launches(const Route& op, const Target& target) {
  constexpr int int_bytes = sizeof(int);
  const Routes& out = op.out;
  const int64_t experts = op.logits.cols, runs = ceil_div(op.logits.rows, route_tokens);
  expect((runs + 1) * experts <= op.workspace.size(), "a workspace that holds the counts");
  const RouteParameters parameters{route_shape(op.logits, op.form),
                                   view_of(op.logits),
                                   view_of(out.probabilities),
                                   view_of(out.hits),
                                   ints_of(out.experts),
                                   floats_of(out.weights),
                                   ints_of(out.slots),
                                   ints_of(out.offsets),
                                   ints_of(op.workspace),
                                   ints_of(op.workspace) + runs * experts,
                                   static_cast<int>(runs)};
  return {launch_of("route", {runs}, row_threads, route_tokens * most_choices * int_bytes, parameters),
          launch_of("route_totals", a_wave_for_each(experts, target), row_threads, 0, parameters),
          launch_of("route_slots", {ceil_div(out.slots.size(), row_threads)}, row_threads,
                    most_experts * int_bytes, parameters)};
}

std::vector<Launch> launches(const RouteBackward& op, const Target& /*target*/) {
  return {launch_of(
      "route_backward", {ceil_div(op.logits.rows, route_tokens)}, row_threads, 0,
      RouteBackwardParameters{route_shape(op.logits, op.form), view_of(op.logits), view_of(op.experts),
                              view_of(op.d_weights), view_of(op.d_probabilities), view_of(op.d_logits)})};
}

std::vector<Launch> launches(const Spread& op, const Target& target) {
  const Pieces pieces = Pieces::of({op.x, op.out, op.partners}, op.x.cols);
  return {launch_of(
      pieces.kernel("spread"), a_wave_for_each(op.slots.size(), target), row_threads, 0,
      SpreadParameters{view_of(op.x), view_of(op.slots), view_of(op.weights), view_of(op.out),
                       view_of(op.partners), view_of(op.dots), static_cast<int>(op.slots.rows),
                       static_cast<int>(op.slots.cols), static_cast<int>(op.x.cols / pieces.elements())})};
}

}  // namespace hone::gpu
