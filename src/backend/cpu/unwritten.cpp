#include "backend/cpu/kernels.h"
#include "base/error.h"

namespace hone::cpu {
void run(const ClampedSwiglu&) { fail("unwritten"); }
void run(const ClampedSwigluBackward&) { fail("unwritten"); }
void run(const Combine&) { fail("unwritten"); }
void run(const GroupedMatmul&) { fail("unwritten"); }
void run(const GroupedOuterProduct&) { fail("unwritten"); }
void run(const Route&) { fail("unwritten"); }
void run(const RouteBackward&) { fail("unwritten"); }
void run(const SplitLatent&) { fail("unwritten"); }
void run(const SplitLatentBackward&) { fail("unwritten"); }
void run(const Spread&) { fail("unwritten"); }
}  // namespace hone::cpu
