#include "backend/gpu/rows.h"
#include "base/error.h"

namespace hone::gpu {
std::vector<Launch> launches(const ClampedSwiglu&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const ClampedSwigluBackward&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const Combine&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const Route&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const RouteBackward&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const SplitLatent&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const SplitLatentBackward&, const Target&) { fail("unwritten"); }
std::vector<Launch> launches(const Spread&, const Target&) { fail("unwritten"); }
}  // namespace hone::gpu
