// The part of HIP's runtime that we use, declared here so that no build needs ROCm. It holds from 5.2 to 7.
#pragma once

#include "backend/vendor_call.h"

namespace hone::gpu::hip {

// clang-format off
#define HONE_HIP_CALLS(X)                                                                                   \
  X(init, hipInit, unsigned)                                                                                \
  X(runtime_version, hipRuntimeGetVersion, int*)                                                            \
  X(count_cards, hipGetDeviceCount, int*)                                                                   \
  X(card_attribute, hipDeviceGetAttribute, int*, int, int)                                                  \
  X(card_address, hipDeviceGetPCIBusId, char*, int, int)                                                    \
  X(select, hipSetDevice, int)                                                                              \
  X(memory_info, hipMemGetInfo, size_t*, size_t*)                                                           \
  X(allocate, hipMalloc, Handle*, size_t)                                                                   \
  X(release, hipFree, Handle)                                                                               \
  X(allocate_pinned, hipHostMalloc, Handle*, size_t, unsigned)                                              \
  X(release_pinned, hipHostFree, Handle)                                                                    \
  X(set_bytes, hipMemsetD8Async, Handle, unsigned char, size_t, Handle)                                     \
  X(upload, hipMemcpyHtoDAsync, Handle, const void*, size_t, Handle)                                        \
  X(download, hipMemcpyDtoHAsync, void*, const void*, size_t, Handle)                                       \
  X(copy, hipMemcpyDtoDAsync, Handle, const void*, size_t, Handle)                                          \
  X(make_stream, hipStreamCreateWithPriority, Handle*, unsigned, int)                                       \
  X(destroy_stream, hipStreamDestroy, Handle)                                                               \
  X(wait_for_stream, hipStreamSynchronize, Handle)                                                          \
  X(hold_stream, hipStreamWaitEvent, Handle, Handle, unsigned)                                              \
  X(load_module, hipModuleLoadData, Handle*, const void*)                                                   \
  X(unload_module, hipModuleUnload, Handle)                                                                 \
  X(find_function, hipModuleGetFunction, Handle*, Handle, const char*)                                      \
  X(launch, hipModuleLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
    unsigned, Handle, void**, void**)                                                                       \
  X(make_event, hipEventCreateWithFlags, Handle*, unsigned)                                                 \
  X(destroy_event, hipEventDestroy, Handle)                                                                 \
  X(record_event, hipEventRecord, Handle, Handle)                                                           \
  X(wait_for_event, hipEventSynchronize, Handle)                                                            \
  X(milliseconds_between, hipEventElapsedTime, float*, Handle, Handle)

// We can do without these.
#define HONE_HIP_GRAPH_CALLS(X)                                                                             \
  X(begin_capture, hipStreamBeginCapture, Handle, int)                                                      \
  X(end_capture, hipStreamEndCapture, Handle, Handle*)                                                      \
  X(destroy_capture, hipGraphDestroy, Handle)                                                               \
  X(make_graph, hipGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                          \
  X(destroy_graph, hipGraphExecDestroy, Handle)                                                             \
  X(launch_graph, hipGraphLaunch, Handle, Handle)

#define HONE_HIP_CONSTANTS(X)                                                                               \
  X(out_of_memory, hipErrorOutOfMemory, 2)                                                                  \
  X(no_device, hipErrorNoDevice, 100)                                                                       \
  X(invalid_device, hipErrorInvalidDevice, 101)                                                             \
  X(is_integrated, hipDeviceAttributeIntegrated, 16)                                                        \
  X(multiprocessor_count, hipDeviceAttributeMultiprocessorCount, 63)                                        \
  X(most_shared_bytes, hipDeviceAttributeMaxSharedMemoryPerBlock, 74)                                       \
  X(wave_width, hipDeviceAttributeWarpSize, 87)                                                             \
  X(non_blocking_stream, hipStreamNonBlocking, 1)                                                           \
  X(relaxed_capture, hipStreamCaptureModeRelaxed, 2)
// clang-format on

// Where hipDeviceProp_t has the fields that no attribute gives. Version 6 changed the struct, and kept the
// old one under the old function's name.
struct PropertyLayout {
  const char* symbol;
  size_t bytes, name, memory_bytes, architecture;
};
constexpr PropertyLayout properties_of_5{"hipGetDeviceProperties", 792, 0, 256, 396};
constexpr PropertyLayout properties_of_6{"hipGetDevicePropertiesR0600", 1472, 0, 288, 1160};

using ErrorText = const char*(int);  // hipGetErrorName and hipGetErrorString

struct Api {
  Library library;
  HONE_HIP_CONSTANTS(HONE_VENDOR_CONSTANT)
  HONE_HIP_CALLS(HONE_VENDOR_CALL)
  PropertyLayout layout = library.has(properties_of_6.symbol) ? properties_of_6 : properties_of_5;
  VendorCall<void*, int> card_properties{library, layout.symbol,
                                         [this](int status) { return describe(status); }};

  [[nodiscard]] std::string describe(int status) const;
};

struct GraphApi {
  const Api& api;
  const Library& library = api.library;
  HONE_HIP_GRAPH_CALLS(HONE_VENDOR_CALL)

  [[nodiscard]] std::string describe(int status) const { return api.describe(status); }
};

}  // namespace hone::gpu::hip
