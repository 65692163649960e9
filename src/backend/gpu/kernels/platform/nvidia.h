// NVIDIA's cards, through clang's builtins and inline PTX. kernels/device.h says what each name means.
#pragma once

#include "backend/gpu/kernels/platform/rounding.h"

#define HONE_DEVICE __attribute__((device, always_inline)) inline
#define HONE_KERNEL(name, Parameters, threads, blocks) \
  extern "C" __attribute__((global, launch_bounds(threads, blocks))) void name(const Parameters p)

extern __attribute__((shared, aligned(1024))) unsigned char hone_shared_memory[];

namespace hone::gpu::HONE_TARGET {

constexpr uint32_t all_lanes = 0xffffffff;

HONE_DEVICE int thread_index() { return __nvvm_read_ptx_sreg_tid_x(); }
HONE_DEVICE int block_threads() { return __nvvm_read_ptx_sreg_ntid_x(); }
HONE_DEVICE int block_x() { return __nvvm_read_ptx_sreg_ctaid_x(); }
HONE_DEVICE int block_y() { return __nvvm_read_ptx_sreg_ctaid_y(); }
HONE_DEVICE int block_z() { return __nvvm_read_ptx_sreg_ctaid_z(); }
HONE_DEVICE int blocks_x() { return __nvvm_read_ptx_sreg_nctaid_x(); }

HONE_DEVICE void barrier() { __syncthreads(); }
HONE_DEVICE void wave_barrier() { __nvvm_bar_warp_sync(all_lanes); }

HONE_DEVICE uint32_t shuffle_bits(uint32_t bits, int lane) {
  return __nvvm_shfl_sync_idx_i32(all_lanes, bits, lane, HONE_WAVE - 1);
}
HONE_DEVICE uint32_t shuffle_xor_bits(uint32_t bits, int mask) {
  return __nvvm_shfl_sync_bfly_i32(all_lanes, bits, mask, HONE_WAVE - 1);
}
HONE_DEVICE uint64_t ballot(bool holds) { return __nvvm_vote_ballot_sync(all_lanes, holds); }

HONE_DEVICE int uniform(int value) { return shuffle_bits(value, 0); }

HONE_DEVICE uint32_t opaque(uint32_t value) {
  asm volatile("" : "+r"(value));
  return value;
}

HONE_DEVICE void* shared_memory(int /*bytes*/) { return hone_shared_memory; }

HONE_DEVICE float fast_exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
HONE_DEVICE float fast_log2(float x) { return __nvvm_lg2_approx_ftz_f(x); }
HONE_DEVICE float fast_rsqrt(float x) { return __nvvm_rsqrt_approx_ftz_f(x); }
HONE_DEVICE float fast_sqrt(float x) { return __nvvm_sqrt_approx_ftz_f(x); }
HONE_DEVICE float fast_reciprocal(float x) { return __nvvm_rcp_approx_ftz_f(x); }
HONE_DEVICE float fast_cos_turns(float x) { return __nvvm_cos_approx_ftz_f(x * 6.283185307179586F); }

HONE_DEVICE uint32_t pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return pack_bf16_by_integers(low, high);
#endif
}

HONE_DEVICE void check_aligned(const void* /*address*/, int /*bytes*/) {}

}  // namespace hone::gpu::HONE_TARGET
