#include "backend/gpu/grouped.h"
#include "backend/gpu/rows.h"
#include "base/error.h"

namespace hone::gpu {
std::vector<Launch> launches(const GroupedMatmul&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const GroupedOuterProduct&, const Target&) { fail("unwritten"); }
}  // namespace hone::gpu
