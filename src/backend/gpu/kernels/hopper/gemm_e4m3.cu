#include "backend/gpu/kernels/hopper/gemm.h"

namespace hone::gpu::HONE_TARGET {

HONE_HOPPER_GEMM(gemm_broad_nt_e4m3, e4m3, 256, false, false)
HONE_HOPPER_GEMM(gemm_square_nt_e4m3, e4m3, 128, false, false)

}  // namespace hone::gpu::HONE_TARGET
