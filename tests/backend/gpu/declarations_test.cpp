// Our declarations of NVIDIA's libraries against the toolkit's own headers, where those are installed.
#include "backend/gpu/declarations.h"

#include "backend/gpu/cuda/api.h"
#include "backend/gpu/cuda/cublas_api.h"
#include "backend/gpu/kernels/hopper/tensor_map.h"
#include "backend/gpu/nccl_api.h"

#if __has_include(<cuda.h>) && __has_include(<cublasLt.h>)
#include <cublasLt.h>
#include <cuda.h>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

namespace hone::gpu {
namespace {

using test::called_alike;

TEST(Declarations, AWrongOneWouldBeNoticed) {
  constexpr std::type_identity<decltype(cuMemGetInfo_v2)> theirs;
  EXPECT_TRUE((called_alike<size_t*, size_t*>(theirs)));
  EXPECT_FALSE((called_alike<size_t*, int*>(theirs)));
  EXPECT_FALSE((called_alike<size_t*>(theirs)));
}

TEST(Declarations, ThoseOfTheDriverMatchItsHeader) {
  using namespace cuda;
  HONE_CUDA_CALLS(EXPECT_SAME_CALL)
  HONE_CUDA_CONSTANTS(EXPECT_SAME_CONSTANT)
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_EQ(sizeof(TensorMap), sizeof(CUtensorMap));
}

TEST(Declarations, ThoseOfCublasLtMatchItsHeader) {
  using namespace cublas;
  HONE_CUBLAS_CALLS(EXPECT_SAME_CALL)
  HONE_CUBLAS_CONSTANTS(EXPECT_SAME_CONSTANT)
#if CUBLAS_VERSION >= 120900
  HONE_CUBLAS_LATER_CONSTANTS(EXPECT_SAME_CONSTANT)
#endif
  EXPECT_EQ(offsetof(Suggestion, workspace_bytes), offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
  EXPECT_EQ(offsetof(Suggestion, status), offsetof(cublasLtMatmulHeuristicResult_t, state));
}

TEST(Declarations, ThoseOfNcclMatchItsHeader) {
#if __has_include(<nccl.h>)
  using namespace nccl;
  HONE_NCCL_CALLS(EXPECT_SAME_CALL)
  HONE_NCCL_CONSTANTS(EXPECT_SAME_CONSTANT)
  EXPECT_TRUE((std::is_same_v<decltype(ncclGetErrorString), const char*(ncclResult_t)>));
  EXPECT_TRUE((std::is_same_v<decltype(ncclGetLastError), const char*(ncclComm_t)>));
#else
  GTEST_SKIP() << "NCCL's header is not installed";
#endif
}

}  // namespace
}  // namespace hone::gpu

#else
TEST(Declarations, MatchTheToolkitsHeaders) {
  GTEST_SKIP() << "the CUDA toolkit's headers are not installed";
}
#endif
