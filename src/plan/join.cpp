#include <algorithm>
#include <span>

#include "plan/products.h"

namespace hone {
namespace {

// Past this rank, the gradient of y is no longer all that its two products move.
constexpr int64_t thinnest_plain_rank = 33;

const Matmul* product_at(std::span<const Op> ops, size_t index) {
  return index < ops.size() ? std::get_if<Matmul>(&ops[index]) : nullptr;
}

bool reads_result_of(const Matmul& op, const Matmul& other) {
  return op.a.buffer == other.out.buffer || op.b.buffer == other.out.buffer;
}

bool can_update(const UpdatedMatmul& joined, const Matmul& op) {
  const Tensor& out = joined.base.out;
  const MatmulForm& first = joined.updates.empty() ? op.form : joined.updates.front().form;
  const bool is_inside = op.out.buffer == out.buffer && op.out.rows == out.rows &&
                         op.out.offset >= out.offset && op.out.offset + op.out.cols <= out.offset + out.cols;
  return is_inside && op.a.dtype == DType::bf16 && op.form.accumulate && !op.form.transpose_a && !op.bias &&
         !reads_result_of(op, joined.base) && op.form.scale == first.scale &&
         op.form.transpose_b == first.transpose_b;
}

// Each of these two joins the ops at the front of a list, if it can, and returns how many it took.
size_t join_updates(std::span<const Op> ops, std::vector<Op>& result) {
  const Matmul* base = product_at(ops, 0);
  if (base == nullptr || base->form.transpose_a || base->form.accumulate) return 0;
  UpdatedMatmul joined{*base};
  while (joined.updates.size() < most_joined_modules) {
    const Matmul* next = product_at(ops, 1 + joined.updates.size());
    if (next == nullptr || !can_update(joined, *next)) break;
    joined.updates.push_back(*next);
    joined.updates.back().workspace = {};
  }
  if (joined.updates.empty()) return 0;
  result.emplace_back(joined);
  return 1 + joined.updates.size();
}

bool are_low_rank_gradients(const Matmul& d_low, const Matmul& d_up) {
  return d_low.a == d_up.a && d_low.a.dtype == DType::bf16 && !d_low.form.transpose_a &&
         d_up.form.transpose_a && !d_low.form.transpose_b && !d_up.form.transpose_b && !d_low.bias &&
         !d_up.bias && d_low.out.cols == d_up.out.cols && d_low.out.cols < thinnest_plain_rank;
}

bool is_independent(const std::vector<Matmul>& parts) {
  for (const Matmul& part : parts) {
    const auto clashes = [&](const Matmul& other) {
      const bool is_apart = std::abs(part.out.offset - other.out.offset) >= part.out.cols;
      return reads_result_of(part, other) || part.out.cols != other.out.cols ||
             (&part != &other && part.out.buffer == other.out.buffer && !is_apart);
    };
    if (std::ranges::any_of(parts, clashes) || part.a.rows != parts.front().a.rows) return false;
  }
  return true;
}

size_t join_gradients(Graph& graph, std::span<const Op> ops, std::vector<Op>& result) {
  LowRankBackward joined;
  while (joined.modules.size() < most_joined_modules) {
    const Matmul* d_low = product_at(ops, 2 * joined.modules.size());
    const Matmul* d_up = product_at(ops, 2 * joined.modules.size() + 1);
    if (d_low == nullptr || d_up == nullptr || !are_low_rank_gradients(*d_low, *d_up)) break;
    joined.modules.push_back({*d_low, *d_up});
    if (is_independent(joined.parts())) continue;
    joined.modules.pop_back();
    break;
  }
  if (joined.modules.empty()) return 0;
  for (auto& [d_low, d_up] : joined.modules) d_low.workspace = d_up.workspace = {};
  joined.workspace = graph.workspace(joined.wanted_workspace());
  result.emplace_back(joined);
  return 2 * joined.modules.size();
}

}  // namespace

void join_low_rank_products(Graph& graph) {
  for (Segment& segment : graph.segments) {
    std::vector<Op> result;
    result.reserve(segment.ops.size());
    for (std::span<const Op> rest = segment.ops; !rest.empty();) {
      size_t taken = join_gradients(graph, rest, result);
      if (taken == 0) taken = join_updates(rest, result);
      if (taken == 0) result.push_back(rest[taken++]);
      rest = rest.subspan(taken);
    }
    segment.ops = std::move(result);
  }
}

}  // namespace hone
