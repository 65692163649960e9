#pragma once

#include <functional>
#include <vector>

#include "backend/cpu/onednn.h"
#include "graph/ops/matmul.h"

namespace hone::cpu {

// Cuts the product into tiles for the threads, and chooses their kernel. The result must not outlive
// `onednn`.
std::function<void()> prepare_matmul(const Matmul& op, OneDnn& onednn);

// Runs products whose shapes were not known beforehand, sharing the tiles of all among the threads. None goes
// to oneDNN, which would compile a kernel for each shape.
void multiply_together(std::vector<Matmul> products);

}  // namespace hone::cpu
