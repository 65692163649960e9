#include "backend/gpu/kernels/grouped.h"

namespace hone::gpu::HONE_TARGET {

HONE_GROUPED_FORMS(large, float, f32)

}  // namespace hone::gpu::HONE_TARGET
