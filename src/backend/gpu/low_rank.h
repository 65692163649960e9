#pragma once

#include "backend/gpu/launch.h"
#include "graph/ops/low_rank.h"

namespace hone::gpu {

// Empty where its parts must run alone.
std::vector<Launch> joined_launches(const LowRankBackward& op, const Target& target);

}  // namespace hone::gpu
