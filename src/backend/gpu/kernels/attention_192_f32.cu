#include "backend/gpu/kernels/attention_kernels.h"

namespace hone::gpu::HONE_TARGET {

HONE_ATTENTION(float, 192, f32)

}  // namespace hone::gpu::HONE_TARGET
