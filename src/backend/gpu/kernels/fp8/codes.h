// The card's FP8 instructions, or their models.
#pragma once

#include "backend/gpu/kernels/quad.h"

#if defined(HONE_SIMULATED)
#include "backend/gpu/sim/fp8.h"
#else
#include "backend/gpu/kernels/platform/fp8.h"
#endif
