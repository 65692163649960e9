// The launches of the experts' products.
#pragma once

#include "backend/gpu/launch.h"
#include "graph/ops/grouped.h"

namespace hone::gpu {

std::vector<Launch> launches(const GroupedMatmul& op, const Target& target);
std::vector<Launch> launches(const GroupedOuterProduct& op, const Target& target);

}  // namespace hone::gpu
