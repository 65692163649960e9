// All that a kernel knows of the GPU that it runs on. No vendor header is used: each file of platform/
// defines the same few things, and the rest is built on those here.
//
// cmake/kernels.cmake compiles every .cu file of this folder once for each target, and again with the host's
// compiler for the simulated ones. It defines:
//
//   HONE_TARGET          the target's name, or that of the simulated targets which share this compilation.
//                        Kernel code lives in `namespace hone::gpu::HONE_TARGET`, so that several fit in one
//                        program.
//   HONE_WAVE            its wave width
//   HONE_FAMILY_<NAME>   its Family (gpu/target.h), such as HONE_FAMILY_MMA
//   HONE_SIMULATED       when the host is to run it: the Family again, or std::nullopt if one compilation
//                        serves them all. Then there is no HONE_FAMILY_<NAME>, and no MatrixUnit.
//
// The last two are for choosing a header, and not for use inside kernels. A platform defines:
//
//   HONE_DEVICE          goes before every function that kernels call, unless it is constexpr or a lambda
//   HONE_KERNEL(name, Parameters, threads, blocks) { ... }
//                        A kernel, whose one argument `p` is a plain struct that the host shares. A block has
//                        at most `threads`, and NVIDIA's compiler leaves registers for `blocks` at a time.
//                        The name must be unique among all files.
//   thread_index(), block_threads()        Blocks have one dimension, and are made of whole waves.
//   block_x(), block_y(), block_z(), blocks_x()
//   barrier()            Every thread of the block must reach the same one; none may have returned.
//   wave_barrier()       The same for a wave. Lanes need it to see each other's writes to shared memory.
//   shuffle_bits(bits, lane), shuffle_xor_bits(bits, mask)      Every lane of the wave must take part.
//   ballot(holds)        A bit for each lane of the wave in which it holds. Likewise.
//   uniform(value)       Tells the compiler that all lanes of the wave have this one value. Likewise.
//   opaque(word)         The word. The compiler then cannot work out early what follows from it, and keep
//   that
//                        in registers.
//   shared_memory(bytes) The block's: Launch::shared_bytes of it, aligned to 128. It starts undefined.
//   fast_exp2(), fast_log2(), fast_rsqrt(), fast_sqrt(), fast_reciprocal()     Good to about 2^-22.
//   fast_cos_turns(x)    cos(2 pi x) for x in [-1/2, 1/2], to about 2^-20
//   pack_bf16(low, high) Both, rounded to nearest, in one word.
//   check_aligned(address, bytes)          An error in the simulator, where the host's CPU would not mind.
#pragma once

#include "backend/gpu/kernels/view.h"

#if defined(HONE_SIMULATED)
#include "backend/gpu/kernels/platform/simulator.h"
#elif defined(__HIP__)
#include "backend/gpu/kernels/platform/amd.h"
#else
#include "backend/gpu/kernels/platform/nvidia.h"
#endif

// For a lambda so large that the compiler would leave it a call, and move all that it captures to memory.
#define HONE_INLINE __attribute__((always_inline))

namespace hone::gpu::HONE_TARGET {

constexpr int wave_width = HONE_WAVE;
constexpr float infinity = __builtin_inff();
constexpr float log2_e = 1.4426950408889634F;
constexpr float ln_2 = 0.6931471805599453F;

HONE_DEVICE int lane_index() { return static_cast<unsigned>(thread_index()) % wave_width; }
HONE_DEVICE int wave_index() { return static_cast<unsigned>(thread_index()) / wave_width; }

// Shared memory as one struct or array. There is no other kind of it.
template <typename Layout>
HONE_DEVICE Layout& shared() {
  return *static_cast<Layout*>(shared_memory(sizeof(Layout)));
}

template <typename To, typename From>
constexpr To bit_cast(const From& value) {
  return __builtin_bit_cast(To, value);
}

template <typename T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}
// One instruction. If one value is NaN, it gives the other.
HONE_DEVICE float max(float a, float b) { return __builtin_fmaxf(a, b); }

HONE_DEVICE float fast_exp(float x) { return fast_exp2(x * log2_e); }
HONE_DEVICE float fast_log(float x) { return fast_log2(x) * ln_2; }

// The `value`, of any 4-byte type, that another lane of the wave holds.
template <typename T>
HONE_DEVICE T shuffle(T value, int lane) {
  return bit_cast<T>(shuffle_bits(bit_cast<uint32_t>(value), lane));
}
template <typename T>
HONE_DEVICE T shuffle_xor(T value, int mask) {
  return bit_cast<T>(shuffle_xor_bits(bit_cast<uint32_t>(value), mask));
}

struct Sum {
  template <typename T>
  HONE_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};
struct Max {
  template <typename T>
  HONE_DEVICE T operator()(T a, T b) const {
    return max(a, b);
  }
};

// Combines the values of each run of `lanes`, a power of two. All of its lanes get the same result.
template <typename T, typename Combine>
HONE_DEVICE T wave_reduce(T value, Combine combine, int lanes = wave_width) {
#pragma unroll
  for (int mask = wave_width / 2; mask > 0; mask /= 2) {
    if (mask < lanes) value = combine(value, shuffle_xor(value, mask));
  }
  return value;
}

// The same for each run of `threads` in the block, which is that or a whole number of waves. Every thread
// of the block must take part. `scratch` is shared memory for one value a wave, and is free on return.
template <typename T, typename Combine>
HONE_DEVICE T block_reduce(T value, Combine combine, T* scratch, int threads = block_threads()) {
  value = wave_reduce(value, combine, threads);
  if (threads <= wave_width) return value;
  if (lane_index() == 0) scratch[wave_index()] = value;
  barrier();
  const int waves = threads / wave_width;
  const T* run = scratch + thread_index() / threads * waves;
  value = run[0];
  for (int wave = 1; wave < waves; ++wave) value = combine(value, run[wave]);
  barrier();
  return value;
}

// What one instruction moves. Index them like arrays.
using Words2 = uint32_t __attribute__((vector_size(8)));
using Words4 = uint32_t __attribute__((vector_size(16)));

// One access to global or shared memory, at an address that is aligned to the size of `Bits`.
template <typename Bits>
HONE_DEVICE Bits load_bits(const void* address) {
  check_aligned(address, sizeof(Bits));
  return *static_cast<const Bits*>(address);
}
template <typename Bits>
HONE_DEVICE void store_bits(void* address, Bits bits) {
  check_aligned(address, sizeof(Bits));
  *static_cast<Bits*>(address) = bits;
}

HONE_DEVICE float low_bf16(uint32_t pair) { return bit_cast<float>(pair << 16); }
HONE_DEVICE float high_bf16(uint32_t pair) { return bit_cast<float>(pair & 0xffff0000U); }

// Single elements. Stores round to nearest.
HONE_DEVICE float load(const float* address) { return *address; }
HONE_DEVICE float load(const Bf16* address) { return low_bf16(address->bits); }
HONE_DEVICE void store(float* address, float value) { *address = value; }
HONE_DEVICE void store(Bf16* address, float value) {
  address->bits = static_cast<uint16_t>(pack_bf16(value, 0));
}

}  // namespace hone::gpu::HONE_TARGET
