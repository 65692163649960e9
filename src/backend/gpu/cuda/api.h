// The part of CUDA's driver API that we use, declared here so that no build needs the toolkit.
#pragma once

#include <array>
#include <cstdint>

#include "backend/vendor_call.h"

namespace hone::gpu::cuda {

using Address = const void*;  // CUdeviceptr is an integer of the same size

// CUlaunchAttribute
struct LaunchAttribute {
  int kind;
  alignas(8) std::array<unsigned, 16> value;
};

// CUlaunchConfig
struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

// clang-format off
#define HONE_CUDA_CALLS(X)                                                                                  \
  X(init, cuInit, unsigned)                                                                                 \
  X(driver_version, cuDriverGetVersion, int*)                                                               \
  X(error_name, cuGetErrorName, int, const char**)                                                          \
  X(error_text, cuGetErrorString, int, const char**)                                                        \
  X(count_cards, cuDeviceGetCount, int*)                                                                    \
  X(get_card, cuDeviceGet, int*, int)                                                                       \
  X(card_name, cuDeviceGetName, char*, int, int)                                                            \
  X(card_attribute, cuDeviceGetAttribute, int*, int, int)                                                   \
  X(card_memory, cuDeviceTotalMem_v2, size_t*, int)                                                         \
  X(card_address, cuDeviceGetPCIBusId, char*, int, int)                                                     \
  X(retain_context, cuDevicePrimaryCtxRetain, Handle*, int)                                                 \
  X(release_context, cuDevicePrimaryCtxRelease_v2, int)                                                     \
  X(select, cuCtxSetCurrent, Handle)                                                                        \
  X(memory_info, cuMemGetInfo_v2, size_t*, size_t*)                                                         \
  X(allocate, cuMemAlloc_v2, Handle*, size_t)                                                               \
  X(release, cuMemFree_v2, Handle)                                                                          \
  X(allocate_pinned, cuMemHostAlloc, Handle*, size_t, unsigned)                                             \
  X(release_pinned, cuMemFreeHost, Handle)                                                                  \
  X(set_bytes, cuMemsetD8Async, Address, unsigned char, size_t, Handle)                                     \
  X(upload, cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Handle)                                     \
  X(download, cuMemcpyDtoHAsync_v2, void*, Address, size_t, Handle)                                         \
  X(copy, cuMemcpyDtoDAsync_v2, Address, Address, size_t, Handle)                                           \
  X(make_stream, cuStreamCreateWithPriority, Handle*, unsigned, int)                                        \
  X(destroy_stream, cuStreamDestroy_v2, Handle)                                                             \
  X(wait_for_stream, cuStreamSynchronize, Handle)                                                           \
  X(hold_stream, cuStreamWaitEvent, Handle, Handle, unsigned)                                               \
  X(load_module, cuModuleLoadDataEx, Handle*, const void*, unsigned, int*, void**)                          \
  X(unload_module, cuModuleUnload, Handle)                                                                  \
  X(find_function, cuModuleGetFunction, Handle*, Handle, const char*)                                       \
  X(set_function_attribute, cuFuncSetAttribute, Handle, int, int)                                           \
  X(launch, cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,   \
    Handle, void**, void**)                                                                                 \
  X(launch_with, cuLaunchKernelEx, const LaunchConfig*, Handle, void**, void**)                             \
  X(encode_map, cuTensorMapEncodeTiled, void*, int, uint32_t, void*, const uint64_t*, const uint64_t*,      \
    const uint32_t*, const uint32_t*, int, int, int, int)                                                   \
  X(make_event, cuEventCreate, Handle*, unsigned)                                                           \
  X(destroy_event, cuEventDestroy_v2, Handle)                                                               \
  X(record_event, cuEventRecordWithFlags, Handle, Handle, unsigned)                                         \
  X(wait_for_event, cuEventSynchronize, Handle)                                                             \
  X(milliseconds_between, cuEventElapsedTime, float*, Handle, Handle)                                       \
  X(begin_capture, cuStreamBeginCapture_v2, Handle, int)                                                    \
  X(end_capture, cuStreamEndCapture, Handle, Handle*)                                                       \
  X(destroy_capture, cuGraphDestroy, Handle)                                                                \
  X(make_graph, cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                           \
  X(destroy_graph, cuGraphExecDestroy, Handle)                                                              \
  X(launch_graph, cuGraphLaunch, Handle, Handle)

#define HONE_CUDA_CONSTANTS(X)                                                                              \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                             \
  X(stub_library, CUDA_ERROR_STUB_LIBRARY, 34)                                                              \
  X(no_device, CUDA_ERROR_NO_DEVICE, 100)                                                                   \
  X(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                     \
  X(is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                                                      \
  X(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                     \
  X(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                     \
  X(most_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                           \
  X(function_shared_bytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                              \
  X(compiler_log, CU_JIT_ERROR_LOG_BUFFER, 5)                                                               \
  X(compiler_log_bytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                              \
  X(cluster_size, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                                                 \
  X(map_of_bytes, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                         \
  X(map_of_bf16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                                       \
  X(not_interleaved, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                                      \
  X(swizzled_by_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                         \
  X(cached_by_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                                   \
  X(zeros_outside, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                                                    \
  X(non_blocking_stream, CU_STREAM_NON_BLOCKING, 1)                                                         \
  X(relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                     \
  X(record_in_graph, CU_EVENT_RECORD_EXTERNAL, 1)
// clang-format on

struct Api {
  Library library;
  HONE_CUDA_CONSTANTS(HONE_VENDOR_CONSTANT)
  HONE_CUDA_CALLS(HONE_VENDOR_CALL)

  [[nodiscard]] std::string describe(int status) const;
};

}  // namespace hone::gpu::cuda
