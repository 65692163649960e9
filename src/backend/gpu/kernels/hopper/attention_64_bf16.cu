#include "backend/gpu/kernels/hopper/attention_backward.h"
#include "backend/gpu/kernels/hopper/attention_forward.h"

namespace hone::gpu::HONE_TARGET {

using Queries64 = HopperGradient<64, Pass::query_gradient>;
using Keys64 = HopperGradient<64, Pass::key_gradient>;

HONE_HOPPER_KERNEL(attention_hopper_forward_64_bf16, HopperAttentionParameters, hopper_threads,
                   HopperForward<64>)
HONE_HOPPER_KERNEL(attention_hopper_query_gradient_64_bf16, HopperAttentionParameters, hopper_threads,
                   Queries64)
HONE_HOPPER_KERNEL(attention_hopper_key_gradient_64_bf16, HopperAttentionParameters, hopper_threads, Keys64)

}  // namespace hone::gpu::HONE_TARGET
