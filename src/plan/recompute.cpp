#include <algorithm>
#include <set>

#include "base/error.h"
#include "plan/savings.h"

namespace hone {
namespace {

// The lowest level at which a result of the op is dropped. Routes never are: were a near tie to fall the
// other way, they would not fit what was kept.
Recompute level_that_drops(const Op& op, int buffer) {
  const auto level_of_product = [](const auto& product, int64_t depth) {
    return 8 * product.out.cols <= depth ? Recompute::block : Recompute::products;
  };
  if (const auto* norm = std::get_if<Norm>(&op))
    return buffer == norm->out.buffer ? Recompute::cheap_ops : Recompute::block;
  if (const auto* product = std::get_if<Matmul>(&op)) return level_of_product(*product, product->depth());
  if (const auto* product = std::get_if<GroupedMatmul>(&op))
    return level_of_product(*product, product->a.cols);
  if (std::holds_alternative<Convolution>(op)) return Recompute::products;
  if (std::holds_alternative<Route>(op)) return Recompute::never;
  return std::holds_alternative<Attention>(op) ? Recompute::block : Recompute::cheap_ops;
}

class Recomputation {
 public:
  Recomputation(Graph& graph, double level)
      : graph_(graph), forward_(graph.segments.front().ops), buffers_(graph.buffers.size()) {
    const int lower = static_cast<int>(level);
    for (size_t index = 0; index < forward_.size(); ++index) {
      for (const auto& [tensor, access] : uses_of(forward_[index])) {
        if (!changes(access)) continue;
        Notes& notes = buffers_[tensor.buffer];
        if (const int block = block_of(tensor); block >= 0 && notes.makers.empty()) {
          const int own = lower + (is_in_share(block, level - lower, graph.blocks) ? 1 : 0);
          notes.is_dropped = static_cast<Recompute>(own) >= level_that_drops(forward_[index], tensor.buffer);
        }
        notes.makers.push_back(index);
      }
    }
    for (const Op& op : forward_) keep_what_crosses(op);
  }

  std::vector<Op> rewrite(const std::vector<Op>& backward) {
    for (Op op : backward) {
      for (const auto& [tensor, access] : operands_of(op)) tensor->buffer = revive(tensor->buffer);
      result_.push_back(op);
    }
    return std::move(result_);
  }

 private:
  struct Notes {
    std::vector<size_t> makers;  // the forward ops that write or update it
    bool is_dropped = false;
    int copy = -1;
  };

  [[nodiscard]] int block_of(const Tensor& tensor) const { return graph_.buffers[tensor.buffer].block; }

  // What one block hands to the next is kept, so that no block needs another made again. Where the next
  // starts by adding a branch to the residual stream, the sum does for both.
  void keep_what_crosses(const Op& op) {
    const std::vector<Use> uses = uses_of(op);
    const int block = block_of(std::ranges::find_if(uses, changes, &Use::access)->tensor);
    const auto* norm = std::get_if<Norm>(&op);
    for (const auto& [tensor, access] : uses) {
      if (block_of(tensor) == block || graph_.buffers[tensor.buffer].is_state()) continue;
      buffers_[norm != nullptr && norm->sum ? norm->sum.buffer : tensor.buffer].is_dropped = false;
    }
  }

  [[nodiscard]] bool is_missing(int buffer) const {
    return buffers_[buffer].is_dropped && buffers_[buffer].copy < 0;
  }

  // The ops that make a buffer, and any other buffer that they change.
  void gather_makers(int buffer, std::set<size_t>& makers) const {
    for (const size_t index : buffers_[buffer].makers) {
      if (!makers.insert(index).second) continue;
      for (const auto& [tensor, access] : uses_of(forward_[index])) {
        if (changes(access) && is_missing(tensor.buffer)) gather_makers(tensor.buffer, makers);
      }
    }
  }

  // The buffer that holds its values by now, after any ops that this takes.
  int revive(int buffer) {
    if (is_missing(buffer)) {
      std::set<size_t> makers;
      gather_makers(buffer, makers);
      for (const size_t index : makers) repeat(index, makers);
    }
    return buffers_[buffer].is_dropped ? buffers_[buffer].copy : buffer;
  }

  void repeat(size_t index, const std::set<size_t>& makers) {
    Op op = forward_[index];
    if (auto* norm = std::get_if<Norm>(&op); norm != nullptr && norm->sum && !is_missing(norm->sum.buffer)) {
      norm->x = norm->sum;
      norm->residual = norm->sum = {};
    }
    for (const auto& [tensor, access] : operands_of(op)) {
      Notes& notes = buffers_[tensor->buffer];
      if (access == Access::read) {
        expect(notes.makers.empty() || notes.makers.back() <= index || makers.contains(notes.makers.back()),
               "what a repeated op reads not to have been overwritten");
        tensor->buffer = revive(tensor->buffer);
      } else if (notes.is_dropped) {
        if (notes.copy < 0) notes.copy = graph_.twin_of(tensor->buffer);
        tensor->buffer = notes.copy;
      } else {
        expect(access != Access::update, "what is updated together to be dropped together");
        tensor->buffer = graph_.twin_of(tensor->buffer);
      }
    }
    result_.push_back(op);
  }

  Graph& graph_;
  const std::vector<Op>& forward_;
  std::vector<Notes> buffers_;
  std::vector<Op> result_;
};

}  // namespace

void recompute(Graph& graph, double level) {
  if (level == 0 || !graph.has_backward_segment()) return;
  std::vector<Op>& backward = graph.segments.back().ops;
  backward = Recomputation(graph, level).rewrite(backward);
}

}  // namespace hone
