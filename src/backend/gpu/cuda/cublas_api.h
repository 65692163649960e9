// The part of cuBLASLt that we use, which is the same in versions 12 and 13.
#pragma once

#include <array>
#include <cstdint>

#include "backend/vendor_call.h"

namespace hone::gpu::cublas {

// cublasLtMatmulHeuristicResult_t
struct Suggestion {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

// clang-format off
#define HONE_CUBLAS_CALLS(X)                                                                                \
  X(property, cublasLtGetProperty, int, int*)                                                               \
  X(make_session, cublasLtCreate, Handle*)                                                                  \
  X(destroy_session, cublasLtDestroy, Handle)                                                               \
  X(make_product, cublasLtMatmulDescCreate, Handle*, int, int)                                              \
  X(destroy_product, cublasLtMatmulDescDestroy, Handle)                                                     \
  X(set_product, cublasLtMatmulDescSetAttribute, Handle, int, const void*, size_t)                          \
  X(make_layout, cublasLtMatrixLayoutCreate, Handle*, int, uint64_t, uint64_t, int64_t)                     \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, Handle)                                                    \
  X(make_preference, cublasLtMatmulPreferenceCreate, Handle*)                                               \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, Handle)                                            \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, size_t)                 \
  X(suggest, cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, int,   \
    Suggestion*, int*)                                                                                      \
  X(multiply, cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle,        \
    const void*, const void*, Handle, void*, Handle, const void*, void*, size_t, Handle)

#define HONE_CUBLAS_CONSTANTS(X)                                                                            \
  X(not_supported, CUBLAS_STATUS_NOT_SUPPORTED, 15)                                                         \
  X(major_version, MAJOR_VERSION, 0)                                                                        \
  X(minor_version, MINOR_VERSION, 1)                                                                        \
  X(type_f32, CUDA_R_32F, 0)                                                                                \
  X(type_bf16, CUDA_R_16BF, 14)                                                                             \
  X(type_e4m3, CUDA_R_8F_E4M3, 28)                                                                          \
  X(compute_f32, CUBLAS_COMPUTE_32F, 68)                                                                    \
  X(as_it_is, CUBLAS_OP_N, 0)                                                                               \
  X(transposed, CUBLAS_OP_T, 1)                                                                             \
  X(first_factor, CUBLASLT_MATMUL_DESC_TRANSA, 3)                                                           \
  X(second_factor, CUBLASLT_MATMUL_DESC_TRANSB, 4)                                                          \
  X(epilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                                                             \
  X(bias_address, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                                                     \
  X(first_scales, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 17)                                                 \
  X(second_scales, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, 18)                                                \
  X(add_bias, CUBLASLT_EPILOGUE_BIAS, 4)                                                                    \
  X(most_workspace_bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                                      \
  X(allowed_reductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)                                      \
  X(reduce_in_compute_type, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                                      \
  X(alignment_a, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                                             \
  X(alignment_b, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)                                             \
  X(alignment_c, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)                                             \
  X(alignment_d, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

// From version 12.9 on.
#define HONE_CUBLAS_LATER_CONSTANTS(X)                                                                      \
  X(first_scale_mode, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 31)                                                \
  X(second_scale_mode, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 32)                                               \
  X(scale_for_each_row, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F, 3)
// clang-format on

HONE_CUBLAS_CONSTANTS(HONE_VENDOR_CONSTANT)
HONE_CUBLAS_LATER_CONSTANTS(HONE_VENDOR_CONSTANT)

struct Api {
  Library library;
  HONE_CUBLAS_CALLS(HONE_VENDOR_CALL)

  [[nodiscard]] std::string describe(int status) const {
    return fmt::format("{}\n  HONE_BLAS=0 turns cuBLASLt off.",
                       library.function<const char*(int)>("cublasLtGetStatusString")(status));
  }
};

}  // namespace hone::gpu::cublas
