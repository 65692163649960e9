#include "plan/program.h"

#include "base/error.h"
#include "plan/arena.h"

namespace hone {

Program::Program(Graph& graph, const StateLayout& state) : locations_(graph.buffers.size()) {
  const std::vector<Lifetime> lifetimes = lifetimes_of(graph);
  for (const Home home : {Home::device, Home::host}) {
    std::vector<Lifetime> here = lifetimes;
    for (size_t i = 0; i < here.size(); ++i) {
      if (graph.buffers[i].home != home) here[i].bytes = 0;
    }
    const Arena arena = pack(here);
    scratch_bytes_[home] = arena.bytes;
    for (size_t i = 0; i < here.size(); ++i) {
      if (here[i].bytes > 0) locations_[i] = {home, state.bytes(home) + arena.offsets[i]};
    }
  }
  for (size_t i = 0; i < graph.buffers.size(); ++i) {
    const Buffer& buffer = graph.buffers[i];
    if (!buffer.is_state()) continue;
    const StateLayout::Slot& slot = state.at(buffer.name);
    expect(buffer.bytes() <= slot.bytes, "state to fit its slot");
    locations_[i] = {slot.home, slot.offset, slot.held};
  }
  segments_ = std::move(graph.segments);
}

std::vector<Op> Program::bind(size_t segment, const ByHome<std::byte*>& memory) const {
  std::vector<Op> ops = segments_.at(segment).ops;
  for (Op& op : ops) {
    for (const auto& [tensor, access] : operands_of(op)) {
      const auto [home, offset, held] = locations_[tensor->buffer];
      const int64_t first = tensor->offset * size_of(tensor->dtype);
      expect(held.begin <= first && first + tensor->extent_bytes() <= held.end,
             "an operand that this rank holds");
      tensor->data = memory[home] + (offset + first);
      tensor->graph = nullptr;
    }
  }
  return ops;
}

}  // namespace hone
