// The graph of a network that is not a language model. The host handles its inputs and results as floats.
#pragma once

#include "train/network.h"

namespace hone {

struct PartGraph {
  explicit PartGraph(const NetworkForm& form) : context(form.context_in(graph)) {}

  [[nodiscard]] Scope root() { return Scope(context); }
  Tensor input(const std::string& name, int64_t rows, int64_t cols) {
    return graph.state(name, context.dtype, rows, cols);
  }
  void output(const std::string& name, const Tensor& x) {
    copy_into(graph.state(name, DType::f32, x.rows, x.cols), x);
  }

  Graph graph;
  Context context;
};

inline std::shared_ptr<Graph> graph_in(const std::shared_ptr<PartGraph>& built) {
  return {built, &built->graph};
}

// To an `input` that has the `type`, from element `first` on; and from an `output`.
void write_input(Engine& engine, const std::string& name, DType type, std::span<const float> values,
                 int64_t first = 0);
std::vector<float> read_output(Engine& engine, const std::string& name, int64_t count);

}  // namespace hone
