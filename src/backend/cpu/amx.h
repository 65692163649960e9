// Products of bf16 on Intel's matrix unit, AMX.
#pragma once

#include "graph/ops/matmul.h"

namespace hone::cpu {

// Whether the CPU has the unit, and the system lets this process use it.
bool has_amx();

// Runs a tile on the calling thread alone. No bit of the result depends on how the product was cut.
void multiply_on_amx(const Matmul& tile);

}  // namespace hone::cpu
