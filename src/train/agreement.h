// Ranks that were not given the same run must not start it.
#pragma once

#include <string_view>

#include "base/json.h"
#include "ranks/team.h"

namespace hone {

// Each rank gives a JSON object. Throws InputError on all of them, naming the first rank whose fields are not
// those of rank 0, and each field after `prefix`.
void require_agreement(Team& team, const Json& facts, std::string_view prefix = "");

// Rank 0 does the work before the others, so that it is the one to fill caches, and to show its progress.
template <typename Work>
auto leader_first(Team& team, const Work& work) {
  if (!team.leads()) team.meet("leader first");
  auto result = work();
  if (team.leads()) team.meet("leader first");
  return result;
}

}  // namespace hone
