// The part of NCCL that we use, declared here so that no build needs it. It holds from 2.13 on, and for RCCL.
#pragma once

#include <array>

#include "backend/vendor_call.h"

namespace hone::gpu::nccl {

// ncclUniqueId
struct Id {
  std::array<char, 128> bytes;
};

// clang-format off
#define HONE_NCCL_CALLS(X)                                                                                  \
  X(version, ncclGetVersion, int*)                                                                          \
  X(make_id, ncclGetUniqueId, Id*)                                                                          \
  X(join, ncclCommInitRank, Handle*, int, Id, int)                                                          \
  X(leave, ncclCommDestroy, Handle)                                                                         \
  X(abort, ncclCommAbort, Handle)                                                                           \
  X(late_error, ncclCommGetAsyncError, Handle, int*)                                                        \
  X(sum, ncclAllReduce, const void*, void*, size_t, int, int, Handle, Handle)                               \
  X(sum_of_part, ncclReduceScatter, const void*, void*, size_t, int, int, Handle, Handle)                   \
  X(start_group, ncclGroupStart, )                                                                          \
  X(end_group, ncclGroupEnd, )                                                                              \
  X(send, ncclSend, const void*, size_t, int, int, Handle, Handle)                                          \
  X(receive, ncclRecv, void*, size_t, int, int, Handle, Handle)                                             \
  X(gather, ncclAllGather, const void*, void*, size_t, int, Handle, Handle)

#define HONE_NCCL_CONSTANTS(X)                                                                              \
  X(invalid_usage, ncclInvalidUsage, 5)                                                                     \
  X(add, ncclSum, 0)                                                                                        \
  X(u8, ncclUint8, 1)                                                                                       \
  X(f32, ncclFloat32, 7)                                                                                    \
  X(bf16, ncclBfloat16, 9)
// clang-format on

using ErrorText = const char*(int);     // ncclGetErrorString
using LastError = const char*(Handle);  // ncclGetLastError, which ignores its argument

struct Api {
  Library library;
  HONE_NCCL_CONSTANTS(HONE_VENDOR_CONSTANT)
  HONE_NCCL_CALLS(HONE_VENDOR_CALL)

  [[nodiscard]] std::string describe(int status) const;
};

}  // namespace hone::gpu::nccl
