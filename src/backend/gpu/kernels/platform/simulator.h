// The host's CPU, as one lane of the simulator. kernels/device.h says what each name means.
#pragma once

#include "backend/gpu/kernels/platform/rounding.h"
#include "backend/gpu/sim/lane.h"

// What a call takes by reference would be in memory, where each access is watched, and slow.
#define HONE_DEVICE __attribute__((always_inline)) inline
#define HONE_KERNEL(name, Parameters, threads, blocks)                                    \
  static void name(const Parameters& p);                                                  \
  [[maybe_unused]] static const bool name##_is_known =                                    \
      sim::add_kernel({#name, HONE_SIMULATED, HONE_WAVE, threads, sizeof(Parameters),     \
                       [](const void* p) { name(*static_cast<const Parameters*>(p)); }}); \
  static void name(const Parameters& p)

namespace hone::gpu::HONE_TARGET {

using sim::ballot, sim::shuffle_bits, sim::uniform;
using sim::barrier, sim::wave_barrier;
using sim::block_threads, sim::thread_index;
using sim::block_x, sim::block_y, sim::block_z, sim::blocks_x;
using sim::shared_memory;

inline uint32_t shuffle_xor_bits(uint32_t bits, int mask) {
  return shuffle_bits(bits, (thread_index() % HONE_WAVE) ^ mask);
}

inline uint32_t opaque(uint32_t value) { return value; }

inline float fast_exp2(float x) { return __builtin_exp2f(x); }
inline float fast_log2(float x) { return __builtin_log2f(x); }
inline float fast_rsqrt(float x) { return 1 / __builtin_sqrtf(x); }
inline float fast_sqrt(float x) { return __builtin_sqrtf(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float fast_cos_turns(float x) { return __builtin_cosf(x * 6.283185307179586F); }

inline uint32_t pack_bf16(float low, float high) { return pack_bf16_by_integers(low, high); }

inline void check_aligned(const void* address, int bytes) {
  sim::require(reinterpret_cast<uintptr_t>(address) % bytes == 0, "a vector access is not aligned");
}

}  // namespace hone::gpu::HONE_TARGET
