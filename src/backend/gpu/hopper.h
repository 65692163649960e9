// The launches of Hopper's own kernels. They take only what the copy engine can: bf16 or FP8 in aligned rows.
#pragma once

#include "backend/gpu/kernels/hopper/parameters.h"
#include "backend/gpu/launch.h"
#include "graph/ops/attention.h"
#include "graph/ops/low_rank.h"

namespace hone::gpu::hopper {

bool takes(const UpdatedMatmul& op, const Target& target);
bool takes(const Attention& op, const Target& target);
bool takes(const AttentionBackward& op, const Target& target);

// With tiles of 256 columns, or else of 128.
Launch product(const UpdatedMatmul& op, bool is_broad, const Target& target);

// `first` is the first expert's product, as if it had all the rows.
Launch grouped_product(const Matmul& first, const int* offsets, int experts, const Target& target);

// One pass. The forward pass uses the parameters' `forward` alone.
Launch attention(const std::string& kernel, Pass pass, const AttentionBackwardParameters& parameters,
                 const Target& target);

}  // namespace hone::gpu::hopper
