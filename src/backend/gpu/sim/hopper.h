// Models of the instructions in kernels/platform/hopper.h, after the PTX ISA, for clusters of one block.
//
// What runs beside the threads happens here at the last moment, and its destination is NaN until then. So a
// kernel fails if it reads a result early, or changes a source.
#pragma once

#include <span>

#include "backend/gpu/kernels/hopper/tensor_map.h"
#include "backend/gpu/sim/lane.h"

#define HONE_HOPPER_KERNEL(name, Parameters, threads, Kernel) \
  HONE_KERNEL(name, Parameters, threads, 1) { Kernel::run(p, p.maps); }

namespace hone::gpu::sim::ptx {

// hopper_copies.cpp

unsigned take_ticket(unsigned last);
bool elect();
uint32_t shared_address(const void* pointer);

inline int cluster_rank() { return 0; }
inline void cluster_barrier() { barrier(); }

void mbarrier_init(uint64_t& barrier, int count);
void mbarrier_arrive_expecting(uint64_t& barrier, int bytes);
inline void mbarrier_arrive(uint64_t& barrier) { mbarrier_arrive_expecting(barrier, 0); }
void mbarrier_arrive_in_block(uint64_t& barrier, int rank);
void mbarrier_wait(uint64_t& barrier, int parity);

void load_bytes(void* destination, const void* source, int bytes, uint64_t& barrier);
void load_box(void* destination, const TensorMap* map, BoxCorner at, uint64_t& barrier);
void load_box_for_pair(void* destination, const TensorMap* map, BoxCorner at, uint64_t& barrier);
void store_box(const TensorMap* map, BoxCorner at, const void* source, bool adds);
void await_stores(size_t pending);
template <int pending>
void await_stores() {
  await_stores(pending);
}

// hopper_products.cpp

struct Wgmma {
  std::span<float> d;
  uint64_t a, b;
  const uint32_t* a_registers;  // in place of `a`
  bool adds, turns_a, turns_b, in_fp8;
};
void wgmma(const Wgmma& product);
void wgmma_commit();
void wgmma_wait(int pending);

template <bool turns_a, bool turns_b, int count>
void wgmma_bf16(float (&d)[count], uint64_t a, uint64_t b, bool adds) {
  wgmma({d, a, b, nullptr, adds, turns_a, turns_b, false});
}
template <bool turns_b, int count>
void wgmma_bf16_from_registers(float (&d)[count], const uint32_t* a, uint64_t b, bool adds) {
  wgmma({d, 0, b, a, adds, false, turns_b, false});
}
template <int count>
void wgmma_e4m3(float (&d)[count], uint64_t a, uint64_t b, bool adds) {
  wgmma({d, a, b, nullptr, adds, false, false, true});
}
template <int pending>
void wgmma_wait() {
  wgmma_wait(pending);
}
inline uint64_t descriptor(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// These speak to the compiler, or order what is in order here.

inline void assume(bool holds) { require(holds, "what it assumes does not hold"); }
template <typename Registers>
void pin(Registers& /*registers*/) {}
template <int count>
void shed_registers() {}
template <int count>
void gain_registers() {}
inline void fence_for_stores() {}
inline void wgmma_fence() {}

// Where a byte of a tile with the swizzle of 128 bytes lies.
constexpr uint32_t swizzled(uint32_t address) { return address ^ (address >> 7 & 7) << 4; }

}  // namespace hone::gpu::sim::ptx

namespace hone::gpu {
namespace ptx = sim::ptx;
}
