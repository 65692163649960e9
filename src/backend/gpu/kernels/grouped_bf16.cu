#include "backend/gpu/kernels/grouped.h"

namespace hone::gpu::HONE_TARGET {

HONE_GROUPED_FORMS(large, Bf16, bf16)
HONE_GROUPED_FORMS(small, Bf16, bf16)

}  // namespace hone::gpu::HONE_TARGET
