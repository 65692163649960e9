#include "backend/gpu/kernels/hopper/gemm.h"

namespace hone::gpu::HONE_TARGET {

HONE_HOPPER_GEMM(gemm_broad_nt_bf16, bf16, 256, false, false)
HONE_HOPPER_GEMM(gemm_broad_nn_bf16, bf16, 256, false, true)
HONE_HOPPER_GEMM(gemm_broad_tn_bf16, bf16, 256, true, true)
HONE_HOPPER_GEMM(gemm_square_nt_bf16, bf16, 128, false, false)
HONE_HOPPER_GEMM(gemm_square_nn_bf16, bf16, 128, false, true)
HONE_HOPPER_GEMM(gemm_square_tn_bf16, bf16, 128, true, true)

}  // namespace hone::gpu::HONE_TARGET
