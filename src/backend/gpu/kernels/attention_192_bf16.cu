#include "backend/gpu/kernels/attention_kernels.h"

namespace hone::gpu::HONE_TARGET {

HONE_ATTENTION(Bf16, 192, bf16)

}  // namespace hone::gpu::HONE_TARGET
