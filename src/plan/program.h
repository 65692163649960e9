// A program is a graph with a place for every buffer. It is the same for every device, and making it
// takes none.
#pragma once

#include <vector>

#include "plan/state_layout.h"

namespace hone {

// In each home, the temporaries lie after the state.
class Program {
 public:
  // It takes the graph's ops.
  Program(Graph& graph, const StateLayout& state);

  [[nodiscard]] const ByHome<int64_t>& scratch_bytes() const { return scratch_bytes_; }
  [[nodiscard]] const std::vector<Segment>& segments() const { return segments_; }

  // A segment's ops, with the address of each operand filled in.
  [[nodiscard]] std::vector<Op> bind(size_t segment, const ByHome<std::byte*>& memory) const;

 private:
  struct Location {
    Home home;
    int64_t offset;
    Ranges::Run held{0, INT64_MAX};
  };

  std::vector<Segment> segments_;
  std::vector<Location> locations_;
  ByHome<int64_t> scratch_bytes_{};
};

}  // namespace hone
