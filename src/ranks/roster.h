// Where each rank runs.
#pragma once

#include <string>
#include <vector>

#include "ranks/launch.h"
#include "ranks/link.h"

namespace hone::control {

struct Seat {
  static constexpr size_t field_count = 4;

  int rank = 0;
  std::string host;
  bool begins_node = false;  // by the launcher's word, which may put several nodes on one host
  std::string cores;

  static Seat of(const Launch& launch);
  static Seat read(const Frame& frame, size_t first_field);
  void write(Frame& frame) const;

  // "rank 3 (on node7)"
  [[nodiscard]] std::string name() const;
};

// In the order of the ranks.
using Roster = std::vector<Seat>;

// For each seat, the index of the first on its node.
std::vector<int> nodes_of(const Roster& roster);

// For each seat, whether it is the first on its node of those that are not lost.
std::vector<bool> speakers_of(const Roster& roster, const std::vector<bool>& is_lost);

// "rank 3", "ranks 1, 2 and 4 to 7".
std::string numbers_of(const std::vector<int>& ranks);

// "ranks 1 and 2 (on node1) and rank 9 (on node2)", cut short if there are many hosts.
std::string names_of(const Roster& roster, const std::vector<int>& ranks);

}  // namespace hone::control
