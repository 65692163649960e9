// What the simulator offers to the code of one lane: kernels, and the models of matrix instructions.
//
// Each lane is a fiber, and all those of a block run on one host thread, one block after another. So a model
// that needs state for each lane can keep it in a thread_local array, by `thread_index()`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backend/gpu/target.h"

namespace hone::gpu::sim {

// Of the lane that is running, for which they never change. kernels/device.h says what the names mean, here
// and below.
[[gnu::const]] int thread_index();
[[gnu::const]] int block_threads();
[[gnu::const]] int block_x();
[[gnu::const]] int block_y();
[[gnu::const]] int block_z();
[[gnu::const]] int blocks_x();

const Target& card();

// Ends the launch with a RunError that names the kernel, the block and the thread.
[[noreturn]] void fault(const char* cause);
inline void require(bool holds, const char* cause_if_not) {
  if (!holds) fault(cause_if_not);
}

// Waits for the whole block. Threads that wait on different lines have diverged, which is a fault.
void barrier(int line = __builtin_LINE());
void wave_barrier();

// For models of barriers in memory. A wave that waits for one lets the others run; it is a fault if all wait.
// Whoever acquires a time is ordered after every access before it was released.
void yield_wave();
uint32_t release_accesses();
void acquire_accesses(uint32_t time);

uint32_t shuffle_bits(uint32_t bits, int lane);
uint64_t ballot(bool holds);
int uniform(int value);

// For a model that touches memory on the kernel's behalf. The accesses of kernels are seen anyway: see
// watch.h.
void note_read(const void* address, size_t bytes);
void note_write(const void* address, size_t bytes);

// The block's shared memory, which starts as NaNs. It is a fault if the launch gave it less than `bytes`.
void* shared_memory(int bytes);

constexpr int most_exchanged_bytes = 256;
const void* exchange_bytes(const void* mine, int bytes);

// Leaves `mine` for the wave, waits until all its lanes have done so, and returns what they left, by lane.
// That stays valid until this lane's next exchange.
template <typename Operands>
const Operands* exchange(const Operands& mine) {
  static_assert(sizeof(Operands) <= most_exchanged_bytes && alignof(Operands) <= 64);
  return static_cast<const Operands*>(exchange_bytes(&mine, sizeof(Operands)));
}

struct Kernel {
  const char* name;
  std::optional<Family> family;  // none if it serves them all
  int wave;
  int most_threads;
  size_t parameter_bytes;
  void (*run)(const void* parameters);
};

// HONE_KERNEL calls this before main.
bool add_kernel(const Kernel& kernel);

}  // namespace hone::gpu::sim
