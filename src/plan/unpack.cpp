#include <algorithm>

#include "base/error.h"
#include "plan/savings.h"

namespace hone {
namespace {

// Adds the ops that fill a new buffer with the weight, and returns that.
int unpacked(Graph& graph, int weight, std::vector<Op>& ops) {
  const Tensor copy = graph.whole(graph.twin_of(weight));
  int64_t row = 0;
  for (const auto& [rows, packing, offset, bytes] : graph.buffers[weight].packed_parts) {
    const Tensor out = copy.row_range(std::exchange(row, row + rows), rows);
    if (packing == Packing::none) {
      ops.emplace_back(
          Copy{{out.dtype, rows, out.cols, out.cols, &graph, weight, offset / size_of(out.dtype)}, out});
    } else {
      ops.emplace_back(Dequantize{{DType::u8, 1, bytes, bytes, &graph, weight, offset}, out, packing});
    }
  }
  return copy.buffer;
}

}  // namespace

void unpack_weights(Graph& graph) {
  const auto is_packed = [](const Buffer& buffer) { return !buffer.packed_parts.empty(); };
  if (std::ranges::none_of(graph.buffers, is_packed)) return;
  for (Segment& segment : graph.segments) {
    std::vector<Op> ops;
    ops.reserve(2 * segment.ops.size());
    for (Op& op : segment.ops) {
      for (const auto& [tensor, access] : operands_of(op)) {
        if (!is_packed(graph.buffers[tensor->buffer])) continue;
        expect(access == Access::read, "a packed weight to be frozen");
        tensor->buffer = unpacked(graph, tensor->buffer, ops);
      }
      ops.push_back(op);
    }
    segment.ops = std::move(ops);
  }
  for (Buffer& buffer : graph.buffers) {
    if (!is_packed(buffer)) continue;
    buffer = {buffer.name, DType::u8, 1,
              buffer.packed_parts.back().offset + buffer.packed_parts.back().bytes};
  }
}

}  // namespace hone
