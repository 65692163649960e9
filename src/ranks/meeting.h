// The start of a run: the ranks come to rank 0, in any order.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/process.h"
#include "ranks/launch.h"
#include "ranks/link.h"
#include "ranks/roster.h"

namespace hone::control {

struct Meeting {
  Roster roster;
  std::vector<Link> links;  // by rank: rank 0 has all but its own, and the others have only the first
};

// Starts the node's other ranks if the launch says so. On rank 0 it sets the port to the one in use. Ranks
// that disagree or never come end the process; RunError is thrown if this one cannot reach or await them.
Meeting meet(Launch& launch, std::span<const std::string> arguments, double patience, Copies& copies);

}  // namespace hone::control
