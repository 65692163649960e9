// AMD's cards, through clang's builtins. kernels/device.h says what each name means.
#pragma once

#include "backend/gpu/kernels/platform/rounding.h"

#define HONE_DEVICE __attribute__((device, always_inline)) inline
#define HONE_KERNEL(name, Parameters, threads, blocks) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void name(const Parameters p)

extern __attribute__((shared, aligned(128))) unsigned char hone_shared_memory[];

namespace hone::gpu::HONE_TARGET {

// A field of HSA's dispatch packet. clang's builtins for a launch's sizes read hidden arguments instead, and
// those include one that ROCm 5.7 and 6.0 do not know, and refuse the code for.
template <typename T>
HONE_DEVICE T dispatch_field(int offset) {
  return ((const __attribute__((address_space(4))) T*)__builtin_amdgcn_dispatch_ptr())[offset / sizeof(T)];
}

HONE_DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
HONE_DEVICE int block_threads() { return dispatch_field<uint16_t>(4); }
HONE_DEVICE int block_x() { return __builtin_amdgcn_workgroup_id_x(); }
HONE_DEVICE int block_y() { return __builtin_amdgcn_workgroup_id_y(); }
HONE_DEVICE int block_z() { return __builtin_amdgcn_workgroup_id_z(); }
HONE_DEVICE int blocks_x() { return dispatch_field<uint32_t>(12) / block_threads(); }

HONE_DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
HONE_DEVICE void wave_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

HONE_DEVICE uint32_t shuffle_bits(uint32_t bits, int lane) {
  return __builtin_amdgcn_ds_bpermute(lane * 4, bits);
}
HONE_DEVICE uint32_t shuffle_xor_bits(uint32_t bits, int mask) {
  return shuffle_bits(bits, (thread_index() % HONE_WAVE) ^ mask);
}
HONE_DEVICE uint64_t ballot(bool holds) {
#if HONE_WAVE == 32
  return __builtin_amdgcn_ballot_w32(holds);
#else
  return __builtin_amdgcn_ballot_w64(holds);
#endif
}

HONE_DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }

HONE_DEVICE uint32_t opaque(uint32_t value) {
  asm volatile("" : "+v"(value));
  return value;
}

HONE_DEVICE void* shared_memory(int /*bytes*/) { return hone_shared_memory; }

HONE_DEVICE float fast_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
HONE_DEVICE float fast_log2(float x) { return __builtin_amdgcn_logf(x); }
HONE_DEVICE float fast_rsqrt(float x) { return __builtin_amdgcn_rsqf(x); }
HONE_DEVICE float fast_sqrt(float x) { return __builtin_amdgcn_sqrtf(x); }
HONE_DEVICE float fast_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
HONE_DEVICE float fast_cos_turns(float x) { return __builtin_amdgcn_cosf(x); }

HONE_DEVICE uint32_t pack_bf16(float low, float high) {
#if defined(__gfx950__)
  using Pair = __bf16 __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(uint32_t, Pair{static_cast<__bf16>(low), static_cast<__bf16>(high)});
#else
  return pack_bf16_by_integers(low, high);
#endif
}

HONE_DEVICE void check_aligned(const void* /*address*/, int /*bytes*/) {}

}  // namespace hone::gpu::HONE_TARGET
