#include "backend/gpu/kernels/hopper/attention_backward.h"
#include "backend/gpu/kernels/hopper/attention_forward.h"

namespace hone::gpu::HONE_TARGET {

using Queries128 = HopperGradient<128, Pass::query_gradient>;
using Keys128 = HopperGradient<128, Pass::key_gradient>;

HONE_HOPPER_KERNEL(attention_hopper_forward_128_bf16, HopperAttentionParameters, hopper_threads,
                   HopperForward<128>)
HONE_HOPPER_KERNEL(attention_hopper_query_gradient_128_bf16, HopperAttentionParameters, hopper_threads,
                   Queries128)
HONE_HOPPER_KERNEL(attention_hopper_key_gradient_128_bf16, HopperAttentionParameters, hopper_threads, Keys128)

}  // namespace hone::gpu::HONE_TARGET
