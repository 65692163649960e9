// The part of rocBLAS that we use, which is the same from ROCm 5.7 to 7.
#pragma once

#include <cstdint>

#include "backend/vendor_call.h"

namespace hone::gpu::rocblas {

// clang-format off
#define HONE_ROCBLAS_CALLS(X)                                                                               \
  X(version, rocblas_get_version_string, char*, size_t)                                                     \
  X(make_session, rocblas_create_handle, Handle*)                                                           \
  X(destroy_session, rocblas_destroy_handle, Handle)                                                        \
  X(set_stream, rocblas_set_stream, Handle, Handle)                                                         \
  X(set_workspace, rocblas_set_workspace, Handle, void*, size_t)                                            \
  X(set_atomics, rocblas_set_atomics_mode, Handle, int)                                                     \
  X(multiply, rocblas_gemm_ex, Handle, int, int, int, int, int, const void*, const void*, int, int,         \
    const void*, int, int, const void*, const void*, int, int, void*, int, int, int, int, int32_t, uint32_t)

#define HONE_ROCBLAS_CONSTANTS(X)                                                                           \
  X(as_it_is, rocblas_operation_none, 111)                                                                  \
  X(transposed, rocblas_operation_transpose, 112)                                                           \
  X(type_f32, rocblas_datatype_f32_r, 151)                                                                  \
  X(type_bf16, rocblas_datatype_bf16_r, 168)                                                                \
  X(no_atomics, rocblas_atomics_not_allowed, 0)                                                             \
  X(standard_algorithm, rocblas_gemm_algo_standard, 0)
// clang-format on

HONE_ROCBLAS_CONSTANTS(HONE_VENDOR_CONSTANT)

using StatusText = const char*(int);  // rocblas_status_to_string

struct Api {
  Library library;
  HONE_ROCBLAS_CALLS(HONE_VENDOR_CALL)

  [[nodiscard]] std::string describe(int status) const {
    return fmt::format("{}\n  HONE_BLAS=0 turns rocBLAS off.",
                       library.function<StatusText>("rocblas_status_to_string")(status));
  }
};

}  // namespace hone::gpu::rocblas
