// Sees each load and store of a block, and finds those that are out of bounds or that race.
//
// Kernels are compiled with -fsanitize=thread, but not linked with its library: the compiler's calls come
// here instead. So their source needs no marks, and no plain pointer gets past.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/gpu/target.h"

namespace hone::gpu::sim {

using Region = std::span<const std::byte>;

class Watch {
 public:
  // Kernels may touch `shared`, the card's `allocations` and their own stacks, and may read `parameters`.
  void start_block(Region shared, std::span<const Region> allocations, Region parameters);

  void pass_barrier() { waves_.fill({.barrier = tick()}); }
  void start_wave(int first_thread, int lanes);
  void pass_wave_barrier() { wave_->wave_barrier = tick(); }
  uint32_t release() { return tick(); }
  void acquire(uint32_t time);

  // What runs on this host thread is watched from `enter` to `leave`.
  void enter(int thread, Region stack);
  static void leave();

  // These fault if the access is wrong.
  void read(const void* address, size_t bytes);
  void write(const void* address, size_t bytes);

 private:
  // An access: the time in the high bits, and the thread in the low ones. Zero is none.
  using Stamp = uint32_t;

  // Of two bytes of shared memory. Reads by two threads are enough for any write to meet another's.
  struct History {
    Stamp write, read, other_read;
  };

  Stamp tick();
  [[nodiscard]] bool is_ordered(Stamp earlier) const;
  [[nodiscard]] std::span<History> history_of(const void* address, size_t bytes);
  void check_allocated(const char* verb, const void* address, size_t bytes);
  [[noreturn]] void race(const char* verb, const History& place, Stamp other, const char* other_verb) const;

  Region shared_, parameters_, stack_, last_allocation_;
  std::span<const Region> allocations_;
  std::vector<History> history_;
  Stamp clock_ = 0, now_ = 0;

  // A wave is ordered after all that came before its `barrier`, and after its own lanes up to its
  // `wave_barrier`.
  struct Wave {
    Stamp barrier = 0, wave_barrier = 0;
  };
  std::array<Wave, most_block_threads / 32> waves_;
  Wave* wave_ = nullptr;  // that is running
  uint32_t first_thread_ = 0, lanes_ = 0;
};

}  // namespace hone::gpu::sim
