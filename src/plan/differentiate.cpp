#include "plan/differentiate.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "base/error.h"
#include "graph/gradients.h"

namespace hone {
namespace {

void apply_rule(const Op& op, Gradients& gradients) {
  const std::vector<Use> uses = uses_of(op);
  const auto is_wanted_result = [&](const Use& use) {
    return changes(use.access) && gradients.wanted(use.tensor);
  };
  if (std::ranges::none_of(uses, is_wanted_result)) return;
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.backward(gradients); }) {
          kind.backward(gradients);
        } else {
          const auto reaches_loss = [&](const Use& use) {
            return changes(use.access) && gradients.of(use.tensor);
          };
          expect(std::ranges::none_of(uses, reaches_loss),
                 "a gradient rule for each op on the way to the loss");
        }
      },
      op);
  gradients.settle();
}

// Ops may work in place, so a rule could ask for a value that a later forward op has replaced.
class SurvivalCheck {
 public:
  void take_as_gradient(const Tensor& tensor) { gradients_.insert(tensor.buffer); }

  void after_rule(const Op& forward, std::span<const Op> backward) {
    for (const Op& op : backward) {
      for (const auto& [tensor, access] : uses_of(op)) {
        expect(!replaced_.contains(tensor.buffer), "what a gradient rule reads not to have been overwritten");
        if (changes(access)) gradients_.insert(tensor.buffer);
      }
    }
    for (const auto& [tensor, access] : uses_of(forward)) {
      if (changes(access) && !gradients_.contains(tensor.buffer)) replaced_.insert(tensor.buffer);
    }
  }

 private:
  std::set<int> replaced_;
  std::set<int> gradients_;  // a forward buffer may become one, as the logits do
};

}  // namespace

void differentiate(Graph& graph, const Differentiation& request) {
  const std::vector<Segment> forward = graph.segments;
  SurvivalCheck check;
  for (const auto& [tensor, gradient] : request.seeds) check.take_as_gradient(gradient);
  Gradients gradients(graph, request.trained, request.rounding_key, request.inputs);
  gradients.pass(request.losses, request.d_losses);

  const auto makes_input = [&](const Use& use) {
    return changes(use.access) && request.inputs.contains(use.tensor.buffer);
  };
  for (auto segment = forward.rbegin(); segment != forward.rend(); ++segment) {
    if (segment != forward.rbegin()) {
      expect(!segment->repeats, "only the last segment to repeat");
      gradients.leave_repeated_segment();
      graph.begin_segment();
      if (segment == forward.rbegin() + 1) {
        for (const auto& [tensor, gradient] : request.seeds) gradients.pass(tensor, gradient);
      }
    }
    for (const Op& op : std::views::reverse(segment->ops)) {
      const size_t before = graph.segments.back().ops.size();
      if (std::ranges::none_of(uses_of(op), makes_input)) apply_rule(op, gradients);
      check.after_rule(op, std::span(graph.segments.back().ops).subspan(before));
    }
  }
  for (const auto& [buffer, gradient] : request.inputs)
    expect(bool(gradients.of(graph.whole(buffer))), "an input to reach the loss");
}

}  // namespace hone
